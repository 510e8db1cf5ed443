// The CPU's kernel for stacking two tensors of floats along a new last dimension, as `complex` does.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// out[i] = (first[i], second[i]). All are contiguous.
struct Interleave {
  Tensor first, second, out;

  void operands(OperandVisitor& visit) { visit.read(first, second).write(out); }
};

}  // namespace mg::kernels
