// The kernels of `grid_sample`, for the CPU. minigrad/nn/functional/warping.py has the same in ops.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

struct GridReading {
  enum Mode { nearest, bilinear, bicubic };  // each reads 2^mode pixels along a dimension
  enum Outside { zeros, border, reflection };

  Mode mode;
  Outside outside;
  bool align_corners;
};

// out[N, C, points...] = in[N, C, sizes...] at grid[N, points..., rank], for a rank of 2 or 3. All are contiguous and
// not empty, and a channel has fewer than 2^31 pixels.
struct GridSample {
  GridReading how;
  Tensor in, grid, out;

  void operands(OperandVisitor& visit) { visit.read(in, grid).write(out); }
};

// Either gradient is optional.
struct GridSampleBackward {
  GridReading how;
  Tensor in, grid, g, d_in, d_grid;

  void operands(OperandVisitor& visit) { visit.read(in, grid, g).write(d_in, d_grid); }
};

}  // namespace mg::kernels
