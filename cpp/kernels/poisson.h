// The kernel that samples counts.
#pragma once

#include "kernels/launch.h"
#include "kernels/philox.h"

namespace mg::kernels {

// One sample for each of the contiguous float64 rates, which are finite and not negative.
struct Poisson {
  Draw draw;
  Tensor rates, out;

  void operands(OperandVisitor& visit) { visit.read(rates).write(out); }
};

}  // namespace mg::kernels
