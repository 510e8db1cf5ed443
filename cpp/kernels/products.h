// The matrix product kernel.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// Matrices in memory, one for each index of a batch. A stride of 0 repeats.
struct Matrices : Address {
  int64_t row_stride = 0, column_stride = 0;
  Shape batch_strides;

  void fields(FieldVisitor& visit) { visit(static_cast<Address&>(*this), row_stride, column_stride, batch_strides); }
};

// out[batch..., m, n] = a[batch..., m, k] b[batch..., k, n] + addend[m, n], for a contiguous `out` that is not empty.
// The addend is optional and only for floats; its column stride is 0 or 1.
struct MatrixProduct {
  Shape batch;
  int64_t m, n, k;
  Matrices a, b, addend;
  Tensor out;
  bool sums_batch = false;  // for floats: `out` is [m, n], the sum of the products of a batch that is not empty

  void operands(OperandVisitor& visit) { visit.read(a, b, addend).write(out); }
  bool needs_widening() const { return !is_native(out.dtype()) && !is_for_matrix_units(); }
  bool is_for_matrix_units() const { return out.device() == Device::cuda && is_16_bit_float(out.dtype()) && k > 0; }
  void widen(Widening& widening);
};

}  // namespace mg::kernels
