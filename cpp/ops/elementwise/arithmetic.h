// Sums, products, quotients and powers.
#pragma once

#include "ops/complex.h"
#include "ops/elementwise/definition.h"

namespace mg::elementwise {

struct Add : Binary<any_type> {
  static constexpr auto formula = "da = g, db = g";
  MG_INLINE static auto forward(auto a, auto b) { return a + b; }
  static Tensor grad_a(const Tensor& g) { return g; }
  static Tensor grad_b(const Tensor& g) { return g; }
};

struct Sub : Binary<not_bool> {
  static constexpr auto formula = "da = g, db = -g";
  MG_INLINE static auto forward(auto a, auto b) { return a - b; }
  static Tensor grad_a(const Tensor& g) { return g; }
  static Tensor grad_b(const Tensor& g) { return -g; }
};

struct AddScaled : Nary<3, any_type> {
  static constexpr auto formula = "da = g, db = g * alpha";
  MG_INLINE static auto forward(auto a, auto b, auto alpha) { return a + alpha * b; }
  static Tensor grad_a(const Tensor& g) { return g; }
  static Tensor grad_b(const Tensor& g, Input<2> alpha) { return g * alpha; }
};

struct Mul : Binary<any_type> {
  static constexpr auto formula = "da = g * b, db = g * a";
  MG_INLINE static auto forward(auto a, auto b) { return a * b; }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return g * b; }
  static Tensor grad_b(const Tensor& g, Input<0> a) { return g * a; }
};

// For a gradient, a, that may be infinite where the slope, b, says that nothing depends on it.
struct MulNonzero : Binary<to_float> {
  static constexpr auto formula = "da = g * b, db = g * a; both 0 where b = 0";
  MG_INLINE static auto forward(auto a, auto b) { return b == 0 ? 0 : a * b; }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return mul_nonzero(g, b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return where(eq(b, 0), 0, g * a); }
};

struct Div : Binary<to_float> {
  static constexpr auto formula = "da = g / b, db = -g * a / b^2";
  MG_INLINE static auto forward(auto a, auto b) { return a / b; }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return g / b; }
  // Divide twice: b * b overflows long before the derivative does.
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return -g * (a / b / b); }
};

struct Neg : Unary<not_bool> {
  static constexpr auto formula = "da = -g";
  MG_INLINE static auto forward(auto a) { return -a; }
  static Tensor grad_a(const Tensor& g) { return -g; }
};

struct Reciprocal : Unary<to_float> {
  static constexpr auto formula = "da = -g * y^2";
  MG_INLINE static auto forward(auto a) { return 1 / a; }
  static Tensor grad_a(const Tensor& g, Output y) { return -g * y * y; }
};

struct Square : Unary<any_type> {
  static constexpr auto formula = "da = 2 * g * a";
  MG_INLINE static auto forward(auto a) { return a * a; }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * (2 * a); }
};

struct Sqrt : Unary<to_float> {
  static constexpr auto formula = "da = g / (2 * y)";
  MG_INLINE static auto forward(auto a) { return math::sqrt(a); }
  static Tensor grad_a(const Tensor& g, Output y) { return g / (2 * y); }
};

struct Rsqrt : Unary<to_float> {
  static constexpr auto formula = "da = -g * y^3 / 2";
  MG_INLINE static auto forward(auto a) { return 1 / math::sqrt(a); }
  static Tensor grad_a(const Tensor& g, Output y) { return -0.5 * g * y * y * y; }
};

struct Pow : Binary<not_bool> {
  static constexpr auto formula = "da = g * b * a^(b - 1), db = g * y * log(a)";
  MG_INLINE static auto forward(auto a, auto b) { return math::pow(a, b); }
  // a^0 is constant, even at a = 0, where a^-1 would make 0 * inf.
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> b) {
    const Tensor is_constant = eq(b, 0);
    return g * where(is_constant, 0, b) * pow(a, where(is_constant, 0, b - 1));
  }
  // Likewise 0^b for b >= 0, where log(a) would.
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b, Output y) {
    return g * y * log(where(eq(a, 0) & (real_part(b) >= 0), 1, a));
  }
};

// Measured from the nearer end, so that weights of 0 and 1 give the ends exactly.
struct Lerp : Nary<3, to_float> {
  static constexpr auto formula = "da = g * (1 - c), db = g * c, dc = g * (b - a)";
  MG_INLINE static auto forward(auto a, auto b, auto c) {
    return math::abs(c) < 0.5f ? a + c * (b - a) : b - (1 - c) * (b - a);
  }
  static Tensor grad_a(const Tensor& g, Input<2> c) { return g * (1 - c); }
  static Tensor grad_b(const Tensor& g, Input<2> c) { return g * c; }
  static Tensor grad_c(const Tensor& g, Input<0> a, Input<1> b) { return g * (b - a); }
};

struct Addcmul : Nary<4, not_bool> {
  static constexpr auto formula = "da = g, db = g * value * c, dc = g * value * b";
  MG_INLINE static auto forward(auto a, auto b, auto c, auto value) { return a + value * b * c; }
  static Tensor grad_a(const Tensor& g) { return g; }
  static Tensor grad_b(const Tensor& g, Input<2> c, Input<3> value) { return g * value * c; }
  static Tensor grad_c(const Tensor& g, Input<1> b, Input<3> value) { return g * value * b; }
};

struct Addcdiv : Nary<4, to_float> {
  static constexpr auto formula = "da = g, db = g * value / c, dc = -g * value * b / c^2";
  MG_INLINE static auto forward(auto a, auto b, auto c, auto value) { return a + value * b / c; }
  static Tensor grad_a(const Tensor& g) { return g; }
  static Tensor grad_b(const Tensor& g, Input<2> c, Input<3> value) { return g * value / c; }
  static Tensor grad_c(const Tensor& g, Input<1> b, Input<2> c, Input<3> value) { return -g * value * (b / c / c); }
};

}  // namespace mg::elementwise
