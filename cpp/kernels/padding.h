// The CPU's kernel for padding that copies pixels.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// out[n, i, j] = in[n, rows[i], columns[j]]. All are contiguous and not empty. Indices are int64, and are clamped.
struct TakeGrid {
  Tensor in, rows, columns, out;

  void operands(OperandVisitor& visit) { visit.read(in, rows, columns).write(out); }
  bool needs_widening() const { return false; }
};

}  // namespace mg::kernels
