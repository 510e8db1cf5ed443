// The kernel of interpolation: a product with a banded matrix, along one dimension.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// out[a, j, b] = the sum over t of weights[t, j] * in[a, pixels[t, j], b].
// Transposed, out starts at 0, and out[a, pixels[t, j], b] += weights[t, j] * in[a, j, b].
//
// All are contiguous. Pixels are int64, and are clamped to their dimension.
struct Resample {
  Tensor in, pixels, weights, out;
  bool is_transposed;

  void operands(OperandVisitor& visit) { visit.read(in, pixels, weights).write(out); }
};

}  // namespace mg::kernels
