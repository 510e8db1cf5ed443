// The regularised incomplete gamma functions, of a scalar or a SIMD vector: the shares of Gamma(a, 1)'s mass below and
// above x. Each method gives the tail on x's side, which keeps its digits however small it is.
#pragma once

#include "kernels/special.h"

namespace mg::math {

inline constexpr int most_gamma_terms = 400;  // about twice what any argument needs

// The sum of x^n / (a + 1)...(a + n) over n = 0, 1, ... A lane that is not wanted, or has converged, adds zeros.
template <class V>
MG_INLINE V gamma_series(V a, V x, auto is_wanted, double tolerance) {
  V term = is_wanted ? like(x, 1) : 0, sum = term;
  for (int n = 1; n < most_gamma_terms && any(term > 0); ++n) {
    term = term > tolerance ? term * (x / (a + double(n))) : 0;
    sum += term;
  }
  return sum;
}

// Legendre's continued fraction 1 / (x - a + 1 + (a - 1) / (x - a + 3 + ...)), as the sum of its convergents' steps.
template <class V>
MG_INLINE V gamma_fraction(V a, V x, auto is_wanted, double tolerance) {
  V denominator = x - a + 1, ratio = 1 / denominator, step = is_wanted ? ratio : 0, sum = step;
  for (int n = 1; n < most_gamma_terms && any(abs(step) > 0); ++n) {
    const V carried = double(n) * (a - double(n)) * ratio;
    denominator += 2;
    ratio = 1 / (denominator + carried);
    step = abs(step) > tolerance * sum ? -carried * ratio * step : 0;
    sum += step;
  }
  return sum;
}

// Temme's expansion in 1 / a, for a large a and an x near it, where both of those are slow.
template <class V>
MG_INLINE V gamma_tail_near_peak(V a, V x) {
  const V excess = (x - a) / a, half_square = abs(excess - log1p(excess)), side = x < a + 1 ? like(x, -1) : 1;
  const V t = with_sign_of(sqrt(2 * half_square), excess);
  // clang-format off
  const V first = -1. / 3 + t * (1. / 12 + t * (-2. / 135 + t * (1. / 864 + t * (1. / 2835 + t * (-139. / 777600 +
                  t * (1. / 25515 + t * (-571. / 261273600 + t * (-281. / 151559100))))))));
  const V second = -1. / 540 + t * (-1. / 288 + t * (1. / 378 + t * (-77. / 77760 + t * (1. / 4860))));
  const V third = 25. / 6048 + t * (-139. / 51840 + t * (1. / 1296));
  // clang-format on
  const V correction = decay(-a * half_square) * normal_peak / sqrt(a) * (first + (second + third / a) / a);
  return erfc(side * t * sqrt(a / 2)) / 2 + side * correction;
}

// A rough one is right to single precision. Both take doubles.
template <bool is_rough>
struct GammaShare {
  bool is_upper;

  template <class V>
  MG_INLINE V operator()(V a, V x) const {
    // The series goes further, since for a tiny a its complement is tiny.
    constexpr double of_series = is_rough ? 1e-13 : 1e-17, of_fraction = is_rough ? 1e-9 : 1e-17;
    const auto is_left = x < a + 1, is_right = x >= a + 1;
    const auto is_near_peak = (a > (is_rough ? 30. : 500.)) & (abs(x - a) < (is_rough ? 0.3 : 0.2) * a);
    const auto is_plain = is_near_peak == 0;
    const V height = exp(a * log(x) - x - (is_rough ? stirling_lgamma(a + 1) : lgamma(a + 1)));
    V tail = height * (gamma_series(a, x, is_left & is_plain, of_series) +
                       a * gamma_fraction(a, x, is_right & is_plain, of_fraction));
    if (any(is_near_peak)) tail = is_near_peak ? gamma_tail_near_peak(a, x) : tail;
    tail = (x == 0) | (x == HUGE_VAL) | (a == HUGE_VAL) ? 0 : (tail > 1) | (is_left & (a == 0)) ? 1 : tail;
    const auto is_defined = (a >= 0) & (x >= 0) & (a + x > 0) & ((a < HUGE_VAL) | (x < HUGE_VAL));
    return is_defined ? ((is_upper ? is_left : is_right) ? 1 - tail : tail) : like(x, NAN);
  }
};

template <class V>
MG_INLINE V incomplete_gamma(V a, V x, bool is_upper) {
  return in_double(GammaShare<is_single<V>>{is_upper}, a, x);
}

}  // namespace mg::math
