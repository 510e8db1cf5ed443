// Kernels that factor matrices and solve with the factors. Each tensor is a contiguous batch of `count` items.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// in[order] = L U, with partial pivoting. `lu` holds U, and below it L, whose diagonal is 1. `sign` is that of the
// determinant, and the int32 `info` counts from 1 to the first pivot that is zero, or is 0 if none is.
struct LuFactor {
  int64_t count, n;
  Tensor in, lu, order, sign, info;

  void operands(OperandVisitor& visit) { visit.read(in).write(lu, order, sign, info); }
};

// out[n, m] solves A out = in, or A^T out = in, for the A that `LuFactor` was given.
struct LuSolve {
  int64_t count, n, m;
  bool is_transposed;
  Tensor lu, order, in, out;

  void operands(OperandVisitor& visit) { visit.read(lu, order, in).write(out); }
};

// The upper triangular `out` with out^T out = in, from the upper triangle of `in`, or of its transpose. The int32
// `info` is the size of the first leading block that is not positive definite, or 0.
struct Cholesky {
  int64_t count, n;
  bool is_transposed;
  Tensor in, out, info;

  void operands(OperandVisitor& visit) { visit.read(in).write(out, info); }
};

// out[n, m] solves T out = in, where T is one triangle of `matrices`, or of their transposes.
struct TriangularSolve {
  int64_t count, n, m;
  bool is_upper, has_unit_diagonal, is_transposed;
  Tensor matrices, in, out;

  void operands(OperandVisitor& visit) { visit.read(matrices, in).write(out); }
};

// out[n, m] solves L L^T out = in, where L is the lower triangle of `matrices`, or of their transposes. Without `in`,
// it is the inverse.
struct CholeskySolve {
  int64_t count, n, m;
  bool is_transposed;
  Tensor matrices, in, out;

  void operands(OperandVisitor& visit) { visit.read(matrices, in).write(out); }
};

// in[m, n] = q[m, k] r[k, n], where k is m or the smaller of m and n. `q` is optional. A matrix that is not
// finite gives NaN.
struct Qr {
  int64_t count, m, n, k;
  Tensor in, q, r;

  void operands(OperandVisitor& visit) { visit.read(in).write(q, r); }
};

// in = left diag(values) right^T, with orthonormal columns. These are the falling singular values, or the rising
// eigenvalues of the symmetric matrix whose lower triangle is given, which has no `right`. The vectors are optional.
// A matrix that is not finite gives NaN.
struct Diagonalize {
  static constexpr int64_t largest_small = 16;  // up to this size, many matrices go together

  int64_t count, n;
  bool is_symmetric;
  Tensor in, left, values, right;

  void operands(OperandVisitor& visit) { visit.read(in).write(left, values, right); }
};

// The same, by another method, for matrices beyond `largest_small`.
struct DiagonalizeLarge {
  Diagonalize job;

  void operands(OperandVisitor& visit) { job.operands(visit); }
};

}  // namespace mg::kernels
