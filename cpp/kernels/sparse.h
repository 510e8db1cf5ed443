// Kernels for a sparse matrix, given as the int64 row and column of each entry. Every tensor is contiguous.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// out[rows[e]] += values[e] * dense[columns[e]], from zeros. The two matrices have `width` columns.
struct SparseProduct {
  int64_t width;
  Tensor rows, columns, values, dense, out;

  void operands(OperandVisitor& visit) { visit.read(rows, columns, values, dense).write(out); }
};

// out[e] = the dot product of left[rows[e]] and right[columns[e]].
struct SampledProduct {
  int64_t width;
  Tensor rows, columns, left, right, out;

  void operands(OperandVisitor& visit) { visit.read(rows, columns, left, right).write(out); }
};

}  // namespace mg::kernels
