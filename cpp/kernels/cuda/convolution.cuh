// The direct convolutions, for the shapes of small nets. convolution.cu chooses between them and cuBLAS.
#pragma once

#include "kernels/convolution.h"
#include "kernels/cuda/threads.cuh"

namespace mg::cuda {

// The direct kernels count in 32 bits, and keep one bit for each row and each column of the window.
inline constexpr int most_direct_taps = 31;

// A convolution from its source to its target, whichever way it runs.
struct Sides {
  struct Side {
    int64_t channels, rows, columns;
    int64_t weight_step;  // from one of its channels to the next
  };

  Sides(const kernels::ConvolutionShape& shape, bool is_transposed)
      : from{shape.in_channels, shape.rows.in, shape.columns.in, shape.taps()},
        to{shape.out_channels, shape.rows.out, shape.columns.out, shape.in_channels * shape.taps()} {
    if (is_transposed) std::swap(from, to);
  }

  Side from, to;
};

void convolve_directly(const kernels::Convolve& job);
void correlate_directly(const kernels::ConvolutionWeightGradient& job);

}  // namespace mg::cuda
