// The kernel that turns stored images into a batch.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// out[b, c, y, x] = images[indices[b], c, y - shifts[b, 0], x' - shifts[b, 1]], or 0 where that is outside the image,
// with x' = out_width - 1 - x if flips[b], and x otherwise.
//
// `images` is uint8 [N, C, H, W] with any strides; the others are contiguous, and `shifts` and `flips` may be
// undefined. A uint8 `out` gets the bytes, and a float32 one gets (byte / 255 - mean[c]) / deviation[c].
struct GatherImages {
  Tensor images, indices, shifts, flips, out;
  std::vector<double> mean, deviation;

  void operands(OperandVisitor& visit) { visit.read(images, indices, shifts, flips).write(out); }
};

}  // namespace mg::kernels
