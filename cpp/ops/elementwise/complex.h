// Elementwise ops on complex numbers.
//
// As in PyTorch, the gradient of z = x + iy is dL/dx + i dL/dy. For a function with a complex derivative that is
// g * conj(f'(z)), which equals g * f'(conj(z)). So a real op's rule serves as it is, if it is given the conjugates of
// what it saved.
#pragma once

#include "ops/elementwise/definition.h"

namespace mg::elementwise {

constexpr bool takes_complex(int index) {
  using enum ElementwiseOp::Index;
  for (const int op :
       {Add,       Sub,          AddScaled, Mul,     Div,  Neg,   Reciprocal, Square,   Sqrt,       Rsqrt,
        Pow,       Lerp,         Addcmul,   Addcdiv, Exp,  Expm1, Log,        Log1p,    Log2,       Log10,
        Sin,       Cos,          Tan,       Asin,    Acos, Atan,  Sinh,       Cosh,     Sigmoid,    SigmoidBackward,
        Tanh,      TanhBackward, Where,     Eq,      Ne,   IsNan, IsInf,      IsFinite, LogicalNot, LogicalAnd,
        LogicalOr, Conjugate})
    if (op == index) return true;
  return false;
}

struct Conjugate : Unary<only_complex> {
  static constexpr auto formula = "da = conj(g)";
  MG_INLINE static auto forward(auto a) { return decltype(a){a.real, -a.imag}; }
  static Tensor grad_a(const Tensor& g) { return conjugate(g); }
};

// The magnitude of a + ib. The smaller part is taken as a fraction of the larger, so no square overflows.
struct Modulus : Binary<to_float> {
  static constexpr auto formula = "da = g * a / y, db = g * b / y; both 0 where y = 0";
  MG_INLINE static auto forward(auto a, auto b) {
    const auto larger = math::maximum(math::abs(a), math::abs(b)), smaller = math::minimum(math::abs(a), math::abs(b));
    const auto ratio = smaller == larger ? math::like(a, 1) : smaller / larger;
    const auto infinity = math::like(a, HUGE_VAL);  // which wins even beside NaN
    return (math::abs(a) == infinity) | (math::abs(b) == infinity) ? infinity : larger * math::sqrt(1 + ratio * ratio);
  }
  static Tensor share(const Tensor& g, const Tensor& part, const Tensor& y) {
    const Tensor is_zero = eq(y, 0);
    return where(is_zero, 0, g * (part / where(is_zero, 1, y)));
  }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) { return share(g, a, y); }
  static Tensor grad_b(const Tensor& g, Input<1> b, Output y) { return share(g, b, y); }
};

// The same values. As in PyTorch, its gradient at 0 is NaN.
struct Hypot : Modulus {
  static constexpr auto formula = "da = g * a / y, db = g * b / y";
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) { return g * (a / y); }
  static Tensor grad_b(const Tensor& g, Input<1> b, Output y) { return g * (b / y); }
};

}  // namespace mg::elementwise
