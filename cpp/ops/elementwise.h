// Elementwise ops, as other ops and rules call them: `exp(x)`, `where(x > 0, g, 0)`, `add.in_place(x, y)`.
// Their definitions are in elementwise/, and elementwise/list.h names them all.
#pragma once

#include "autograd/gradient_ops.h"
#include "ops/elementwise/list.h"
#include "seam/op.h"

namespace mg {

// The dtype in which these operands meet, by PyTorch's rules.
DType result_type(std::span<const Operand> operands);

// Owns what all elementwise ops share: promotion, broadcasting, launching and recording.
struct ElementwiseOp {
  enum Index {
#define X(Definition, ...) Definition,
    MG_ELEMENTWISE_OPS(X)
#undef X
  } index;

  Tensor operator()(const auto&... operands) const { return apply({{Operand(operands)...}}); }
  Tensor in_place(const Tensor& self, const auto&... others) const {
    return apply_in_place({{Operand(self), Operand(others)...}});
  }

  // For an entry's only rule: the result takes the place of the incoming gradient, if that is spare.
  Tensor reusing(const Tensor& g, const auto&... others) const {
    return is_spare(g) ? in_place(g, others...) : (*this)(g, others...);
  }

  const Op& declaration(bool is_in_place = false) const;
  Tensor apply(std::span<const Operand> operands) const;
  Tensor apply_in_place(std::span<const Operand> operands) const;
};

#define X(Definition, name, ...) inline constexpr ElementwiseOp name{ElementwiseOp::Definition};
MG_ELEMENTWISE_OPS(X)
#undef X

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }
inline Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator-(const Operand& a) { return neg(a); }

}  // namespace mg
