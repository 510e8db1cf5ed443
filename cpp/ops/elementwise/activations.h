// Activation functions.
//
// A hot one has a `...Backward` op that applies its derivative in one pass. That op's first operand, a, is the incoming
// gradient, and it has rules of its own, so that it too can be differentiated.
#pragma once

#include "ops/creation.h"
#include "ops/elementwise/definition.h"

namespace mg::elementwise {

struct Relu : Unary<not_bool> {
  static constexpr auto formula = "da = g where a > 0, else 0";
  MG_INLINE static auto forward(auto a) { return a < 0 ? 0 : a; }
  static Tensor grad_a(const Tensor& g, Output y) { return relu_backward.reusing(g, y); }
};

struct ReluBackward : Binary<to_float> {
  static constexpr auto formula = "da = g where b > 0, else 0; db = 0";
  MG_INLINE static auto forward(auto a, auto b) { return b <= 0 ? 0 : a; }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return relu_backward(g, b); }
  static Tensor grad_b(const Tensor& g) { return zeros_as(g, g.shape()); }
};

struct Sigmoid : Unary<to_float> {
  static constexpr auto formula = "da = g * y * (1 - y)";
  MG_INLINE static auto forward(auto a) { return math::sigmoid(a); }
  static Tensor grad_a(const Tensor& g, Output y) { return sigmoid_backward.reusing(g, y); }
};

struct SigmoidBackward : Binary<to_float> {
  static constexpr auto formula = "da = g * b * (1 - b), db = g * a * (1 - 2 * b)";
  MG_INLINE static auto forward(auto a, auto b) { return a * b * (1 - b); }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return sigmoid_backward(g, b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return g * a * (1 - 2 * b); }
};

struct Tanh : Unary<to_float> {
  static constexpr auto formula = "da = g * (1 - y^2)";
  MG_INLINE static auto forward(auto a) { return math::tanh(a); }
  static Tensor grad_a(const Tensor& g, Output y) { return tanh_backward.reusing(g, y); }
};

struct TanhBackward : Binary<to_float> {
  static constexpr auto formula = "da = g * (1 - b^2), db = -2 * g * a * b";
  MG_INLINE static auto forward(auto a, auto b) { return a * (1 - b * b); }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return tanh_backward(g, b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return -2 * g * a * b; }
};

struct LeakyRelu : Binary<to_float> {
  static constexpr auto formula = "da = g where a > 0, else g * slope";
  MG_INLINE static auto forward(auto a, auto slope) { return a > 0 ? a : a * slope; }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> slope) { return leaky_relu_backward(g, a, slope); }
  static Tensor grad_b(const Tensor& g, Input<0> a) { return where(a > 0, 0, g * a); }
};

struct LeakyReluBackward : Nary<3, to_float> {
  static constexpr auto formula = "da = g where b > 0, else g * slope; db = 0";
  MG_INLINE static auto forward(auto a, auto b, auto slope) { return b > 0 ? a : a * slope; }
  static Tensor grad_a(const Tensor& g, Input<1> b, Input<2> slope) { return leaky_relu_backward(g, b, slope); }
  static Tensor grad_b(const Tensor& g) { return zeros_as(g, g.shape()); }
  static Tensor grad_c(const Tensor& g, Input<0> a, Input<1> b) { return where(b > 0, 0, g * a); }
};

struct Elu : Binary<to_float> {
  static constexpr auto formula = "da = g where a > 0, else g * alpha * exp(a)";
  MG_INLINE static auto forward(auto a, auto alpha) { return a > 0 ? a : alpha * math::expm1(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> alpha) {
    return where(a > 0, g, g * alpha * exp(where(a >= 0, 0, a)));
  }
};

struct Gelu : Unary<to_float> {
  static constexpr auto formula = "da = g * (cdf(a) + a * pdf(a)), of the standard normal";
  MG_INLINE static auto forward(auto a) { return a * math::normal_cdf(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return gelu_backward.reusing(g, a); }
};

struct GeluBackward : Binary<to_float> {
  static constexpr auto formula = "da = g * (cdf(b) + b * pdf(b)), db = g * a * pdf(b) * (2 - b^2)";
  MG_INLINE static auto forward(auto a, auto b) { return a * (math::normal_cdf(b) + b * math::normal_pdf(b)); }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return gelu_backward(g, b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) {
    return g * a * math::normal_peak * exp(-0.5 * b * b) * (2 - b * b);
  }
};

// GELU with cdf(a) estimated as (1 + tanh(u / 2)) / 2, which is sigmoid(u), for u = linear * a + cubic * a^3.
struct TanhGelu : Unary<to_float> {
  static constexpr auto formula = "da = g * s * (1 + a * (1 - s) * u'(a)), where s = sigmoid(u(a)) and u is a cubic";
  static constexpr double linear = 4 * math::normal_peak, cubic = 0.044715 * linear;
  MG_INLINE static auto gate(auto a) {
    return math::sigmoid(a * (math::like(a, linear) + math::like(a, cubic) * a * a));
  }
  MG_INLINE static auto forward(auto a) { return a * gate(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return tanh_gelu_backward.reusing(g, a); }
};

struct TanhGeluBackward : Binary<to_float> {
  static constexpr auto formula =
      "da = g * s * (1 + b * (1 - s) * u'), db = g * a * s * (1 - s) * (2 * u' + b * (u'' + (1 - 2 * s) * u'^2))";
  static constexpr double linear = TanhGelu::linear, cubic = TanhGelu::cubic;
  MG_INLINE static auto forward(auto a, auto b) {
    const auto s = TanhGelu::gate(b);
    return a * (s + s * (1 - s) * b * (math::like(b, linear) + math::like(b, 3 * cubic) * b * b));
  }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return tanh_gelu_backward(g, b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) {
    const Tensor s = sigmoid(b * (linear + cubic * b * b)), slope = linear + 3 * cubic * b * b;
    return sigmoid_backward(g * a, s) * (2 * slope + b * (6 * cubic * b + (1 - 2 * s) * slope * slope));
  }
};

struct Silu : Unary<to_float> {
  static constexpr auto formula = "da = g * s * (1 + a * (1 - s)), where s = sigmoid(a)";
  MG_INLINE static auto forward(auto a) { return a * math::sigmoid(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return silu_backward.reusing(g, a); }
};

struct SiluBackward : Binary<to_float> {
  static constexpr auto formula =
      "da = g * s * (1 + b * (1 - s)), db = g * a * s * (1 - s) * (2 + b * (1 - 2 * s)), s = sigmoid(b)";
  MG_INLINE static auto forward(auto a, auto b) {
    const auto s = math::sigmoid(b);
    return a * s * (1 + b * (1 - s));
  }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return silu_backward(g, b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) {
    const Tensor s = sigmoid(b);
    return sigmoid_backward(g * a, s) * (2 + b * (1 - 2 * s));
  }
};

struct Softplus : Nary<3, to_float> {
  static constexpr auto formula = "da = g * sigmoid(beta * a), or g beyond the threshold";
  MG_INLINE static auto forward(auto a, auto beta, auto threshold) {
    return a * beta > threshold ? a : math::log1p(math::exp(a * beta)) / beta;
  }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> beta, Input<2> threshold) {
    const Tensor scaled = a * beta;
    return where(scaled > threshold, g, g * sigmoid(scaled));
  }
};

struct LogSigmoid : Unary<to_float> {
  static constexpr auto formula = "da = g * sigmoid(-a)";
  MG_INLINE static auto forward(auto a) { return (a > 0 ? 0 : a) - math::log1p(math::decay(-math::abs(a))); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * sigmoid(-a); }
};

struct Hardtanh : Nary<3, not_bool> {
  static constexpr auto formula = "da = g where low < a < high, else 0";
  MG_INLINE static auto forward(auto a, auto low, auto high) { return a < low ? low : a > high ? high : a; }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> low, Input<2> high) {
    return hardtanh_backward.reusing(g, a, low, high);
  }
};

struct HardtanhBackward : Nary<4, to_float> {
  static constexpr auto formula = "da = g where low < b < high, else 0; db = 0";
  MG_INLINE static auto forward(auto a, auto b, auto low, auto high) { return b <= low || b >= high ? 0 : a; }
  static Tensor grad_a(const Tensor& g, Input<1> b, Input<2> low, Input<3> high) {
    return hardtanh_backward(g, b, low, high);
  }
  static Tensor grad_b(const Tensor& g) { return zeros_as(g, g.shape()); }
};

struct Hardshrink : Binary<to_float> {
  static constexpr auto formula = "da = g where |a| > lambd, else 0";
  MG_INLINE static auto forward(auto a, auto lambd) { return math::abs(a) <= lambd ? 0 : a; }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> lambd) { return where(abs(a) <= lambd, 0, g); }
};

struct Softshrink : Hardshrink {
  MG_INLINE static auto forward(auto a, auto lambd) { return a - Hardtanh::forward(a, -lambd, lambd); }
};

struct Hardsigmoid : Unary<to_float> {
  static constexpr auto formula = "da = g / 6 where -3 < a < 3, else 0";
  MG_INLINE static auto forward(auto a) { return a <= -3 ? 0 : a >= 3 ? 1 : (a + 3) / 6; }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return hardtanh_backward(g / 6, a, -3, 3); }
};

struct Hardswish : Unary<to_float> {
  static constexpr auto formula = "da = g * (a / 3 + 1 / 2) where -3 < a < 3; 0 below and g above";
  MG_INLINE static auto forward(auto a) { return a * Hardsigmoid::forward(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return hardswish_backward.reusing(g, a); }
};

struct HardswishBackward : Binary<to_float> {
  static constexpr auto formula = "da = g * hardswish'(b), db = g * a / 3 where -3 < b < 3, else 0";
  MG_INLINE static auto forward(auto a, auto b) { return b <= -3 ? 0 : b >= 3 ? a : a * ((2 * b + 3) / 6); }
  static Tensor grad_a(const Tensor& g, Input<1> b) { return hardswish_backward(g, b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return hardtanh_backward(g * a / 3, b, -3, 3); }
};

}  // namespace mg::elementwise
