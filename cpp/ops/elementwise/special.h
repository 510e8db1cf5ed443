// The special functions of statistics, and the rarer relatives of exp and log.
#pragma once

#include "kernels/incomplete_gamma.h"
#include "kernels/special.h"
#include "ops/copies.h"
#include "ops/elementwise/definition.h"

namespace mg::elementwise {

struct Asinh : Unary<to_float> {
  static constexpr auto formula = "da = g / sqrt(a^2 + 1)";
  MG_INLINE static auto forward(auto a) {
    const auto size = math::abs(a), squared = a * a;
    const auto is_huge = size > 1e8f;  // where the 1 is lost beside the square, which soon overflows
    const auto result = math::log1p(is_huge ? size - 1 : size + squared / (1 + math::sqrt(1 + squared)));
    return math::with_sign_of(is_huge ? result + math::like(a, std::numbers::ln2) : result, a);
  }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * rsqrt(a * a + 1); }
};

struct Acosh : Unary<to_float> {
  static constexpr auto formula = "da = g / sqrt(a^2 - 1)";
  MG_INLINE static auto forward(auto a) {
    const auto excess = a - 1;
    const auto result = math::log1p(a > 1e8f ? excess : excess + math::sqrt(excess) * math::sqrt(a + 1));
    return a > 1e8f ? result + math::like(a, std::numbers::ln2) : result;
  }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * rsqrt(a * a - 1); }
};

struct Atanh : Unary<to_float> {
  static constexpr auto formula = "da = g / (1 - a^2)";
  MG_INLINE static auto forward(auto a) {
    return math::with_sign_of(math::log1p(2 * math::abs(a) / (1 - math::abs(a))) / 2, a);
  }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g / (1 - a * a); }
};

struct Sinc : Unary<to_float> {
  static constexpr auto formula = "da = g * (cos(pi * a) - y) / a";
  MG_INLINE static auto forward(auto a) {
    const auto angle = a * math::like(a, std::numbers::pi);
    return a == 0 ? 1 : math::sin(angle) / angle;
  }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) {
    constexpr double pi = std::numbers::pi;
    const Tensor is_zero = eq(a, 0);  // there the slope's own slope is that of its series
    return g * where(is_zero, a * (-pi * pi / 3), (cos(a * pi) - y) / where(is_zero, 1, a));
  }
};

struct LogAddExp : Binary<to_float> {
  static constexpr auto formula = "da = g * sigmoid(a - b), db = g * sigmoid(b - a)";
  MG_INLINE static auto forward(auto a, auto b) { return math::log_add_exp(a, b); }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> b) { return g * sigmoid(a - b); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return g * sigmoid(b - a); }
};

// a * log(b + shift), and 0 wherever a is.
template <int shift>
struct TimesLog : Binary<to_float> {
  static constexpr auto formula =
      shift ? "da = g * log(1 + b), db = g * a / (1 + b)" : "da = g * log(b), db = g * a / b";
  MG_INLINE static auto forward(auto a, auto b) {
    return b != b ? b : a == 0 ? 0 : a * (shift ? math::log1p(b) : math::log(b));
  }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> b) {
    const Tensor safe = where(eq(a, 0) & (b <= -shift), 1 - shift, b);
    return g * (shift ? log1p(safe) : log(safe));
  }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return g * a / (shift ? b + 1 : Tensor(b)); }
};
using Xlogy = TimesLog<0>;
using Xlog1py = TimesLog<1>;

struct Entr : Unary<to_float> {
  static constexpr auto formula = "da = -g * (1 + log(a))";
  MG_INLINE static auto forward(auto a) { return a < 0 ? math::like(a, -HUGE_VAL) : a == 0 ? 0 : -a * math::log(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * (-1 - log(a)); }
};

struct Erfc : Unary<to_float> {
  static constexpr auto formula = "da = -g * 2 / sqrt(pi) * exp(-a^2)";
  MG_INLINE static auto forward(auto a) { return math::erfc(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * (-2 * std::numbers::inv_sqrtpi) * exp(-a * a); }
};

struct Erfcx : Unary<to_float> {
  static constexpr auto formula = "da = g * 2 * (a * y - 1 / sqrt(pi))";
  MG_INLINE static auto forward(auto a) {
    const auto tail = math::scaled_tail(math::abs(a));
    return a < 0 ? 2 * math::exp(a * a) - tail : tail;
  }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) { return g * 2 * (a * y - std::numbers::inv_sqrtpi); }
};

struct Erfinv : Unary<to_float> {
  static constexpr auto formula = "da = g * sqrt(pi) / 2 * exp(y^2)";
  MG_INLINE static auto forward(auto a) {
    return math::with_sign_of(math::inverse_erf(math::abs(a), 1 - math::abs(a)), a);
  }
  static Tensor grad_a(const Tensor& g, Output y) { return g * (0.5 / std::numbers::inv_sqrtpi) * exp(y * y); }
};

struct Ndtri : Unary<to_float> {
  static constexpr auto formula = "da = g * sqrt(2 pi) * exp(y^2 / 2)";
  MG_INLINE static auto forward(auto a) {
    const auto size = math::inverse_erf(math::abs(2 * a - 1), 2 * math::minimum(a, 1 - a));
    return math::with_sign_of(size * math::like(a, std::numbers::sqrt2), 2 * a - 1);
  }
  static Tensor grad_a(const Tensor& g, Output y) { return g / math::normal_peak * exp(y * y * 0.5); }
};

struct LogNdtr : Unary<to_float> {
  static constexpr auto formula = "da = g * exp(-a^2 / 2 - y) / sqrt(2 pi)";
  MG_INLINE static auto forward(auto a) {
    const auto tail = math::scaled_tail(math::abs(a) * math::like(a, 1 / std::numbers::sqrt2)) / 2,
               bell = -0.5f * a * a;
    return a < 0 ? math::log(tail) + bell : math::log1p(-tail * math::decay(bell));
  }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) {
    const Tensor is_tail = a < -1;  // where the exponent would be the difference of two large numbers
    const Tensor low = where(is_tail, a, 0), exponent = where(is_tail, 0, a * a * -0.5 - y);
    return g * math::normal_peak * where(is_tail, 2 / erfcx(low / -std::numbers::sqrt2), exp(exponent));
  }
};

struct Lgamma : Unary<to_float> {
  static constexpr auto formula = "da = g * digamma(a)";
  MG_INLINE static auto forward(auto a) { return math::lgamma(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * digamma(a); }
};

struct Digamma : Unary<to_float> {
  static constexpr auto formula = "da = g * trigamma(a)";
  MG_INLINE static auto forward(auto a) { return math::digamma(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * trigamma(a); }
};

struct Trigamma : Unary<to_float> {
  static constexpr auto formula = "da = -2 g * zeta(3, a)";
  MG_INLINE static auto forward(auto a) { return math::trigamma(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * -2 * zeta(3, a); }
};

struct Zeta : Binary<to_float> {
  static constexpr auto formula = "db = -g * a * zeta(a + 1, b)";
  MG_INLINE static auto forward(auto a, auto b) {
    return math::each_lane([](auto s, auto q) { return decltype(s)(math::zeta(s, q)); }, a, b);
  }
  static Tensor grad_a(const Tensor&) { fail<NotImplementedError>("zeta has no derivative in its first argument"); }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return -g * a * zeta(a + 1, b); }
};

// The share of Gamma(a, 1)'s mass above b, or below it. As in PyTorch, only b has a derivative.
template <bool is_upper>
struct IncompleteGamma : Binary<to_float> {
  static constexpr auto formula =
      is_upper ? "db = -g * b^(a - 1) * exp(-b) / gamma(a)" : "db = g * b^(a - 1) * exp(-b) / gamma(a)";
  MG_INLINE static auto forward(auto a, auto b) { return math::incomplete_gamma(a, b, is_upper); }
  static Tensor grad_a(const Tensor&) {
    fail<NotImplementedError>(
        "the incomplete gamma function has no derivative in its first argument, a Gamma's "
        "concentration");
  }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) {
    const Tensor shape = to(a, DType::float64), x = to(b, DType::float64);  // the logarithm's terms nearly cancel
    return (is_upper ? -g : g) * to(exp(xlogy(shape - 1, x) - x - lgamma(shape)), g.dtype());
  }
};
using Gammainc = IncompleteGamma<false>;
using Gammaincc = IncompleteGamma<true>;

// I1(a) / a, which tends to 1 / 2.
inline Tensor bessel_ratio(const Tensor& y, const Tensor& a) {
  const Tensor is_tiny = abs(a) < 1e-30;
  return where(is_tiny, 0.5, y / where(is_tiny, 1, a));
}

struct I0 : Unary<to_float> {
  static constexpr auto formula = "da = g * i1(a)";
  MG_INLINE static auto forward(auto a) { return math::bessel_i<0, false>(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a) { return g * i1(a); }
};

struct I1 : Unary<to_float> {
  static constexpr auto formula = "da = g * (i0(a) - y / a)";
  MG_INLINE static auto forward(auto a) { return math::bessel_i<1, false>(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) { return g * (i0(a) - bessel_ratio(y, a)); }
};

struct I0e : Unary<to_float> {
  static constexpr auto formula = "da = g * (i1e(a) - sign(a) * y)";
  MG_INLINE static auto forward(auto a) { return math::bessel_i<0, true>(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) { return g * (i1e(a) - sign(a) * y); }
};

struct I1e : Unary<to_float> {
  static constexpr auto formula = "da = g * (i0e(a) - sign(a) * y - y / a)";
  MG_INLINE static auto forward(auto a) { return math::bessel_i<1, true>(a); }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) {
    return g * (i0e(a) - sign(a) * y - bessel_ratio(y, a));
  }
};

}  // namespace mg::elementwise
