// Kernels that walk one dimension. Every tensor is contiguous.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// A tensor seen as [outer, length, inner], where `length` is the dimension that the kernel walks.
struct Axis {
  int64_t outer, length, inner;
};

inline Axis axis_of(const Shape& shape, int dim) {
  return {shape.product(0, dim), shape.product(dim, dim + 1), shape.product(dim + 1)};
}

// Sums take complex numbers too, as pairs of real ones.
void widen_sum(Widening& widening, Axis& axis, Tensor& in, Tensor& out);

enum class Reduction { sum, prod, max, min, sum_of_squares };

// The reduction that finishes what another began on pieces of the input.
constexpr Reduction of_partial_results(Reduction reduction) {
  return reduction == Reduction::sum_of_squares ? Reduction::sum : reduction;
}

// out[outer, inner], of the input's dtype. Maxima and minima keep NaN and need length > 0.
struct Reduce {
  Reduction reduction;
  Axis axis;
  Tensor in, out;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
  void widen(Widening& widening) {
    reduction == Reduction::sum ? widen_sum(widening, axis, in, out) : operands(widening);
  }
};

// The int64 position of the first maximum or minimum, or of the first NaN. Needs length > 0.
struct ArgReduce {
  Reduction reduction;
  Axis axis;
  Tensor in, positions;

  void operands(OperandVisitor& visit) { visit.read(in).write(positions); }
};

// Running sums along the axis.
struct CumulativeSum {
  Axis axis;
  Tensor in, out;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
  void widen(Widening& widening) { widen_sum(widening, axis, in, out); }
};

}  // namespace mg::kernels
