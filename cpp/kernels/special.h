// Special functions of a scalar or a SIMD vector. Each joins two series, one for small arguments and one for large.
#pragma once

#include <limits>

#include "kernels/math.h"

namespace mg::math {

template <class V>
inline constexpr bool is_single = sizeof(Lane<V>) == 4;

// 1 + ratio(1) x (1 + ratio(2) x (1 + ...)): a series, given each coefficient's ratio to the one before it.
template <int terms, class V>
MG_INLINE V nested_series(V x, auto ratio) {
  V sum = like(x, 1);
#pragma GCC unroll 40
  for (int k = terms; k > 0; --k) sum = 1 + Lane<V>(ratio(double(k))) * x * sum;
  return sum;
}

// The sum of weight(2k) B(2k) x^(k - 1) for k = 1, 2, ..., where B are Bernoulli's numbers.
template <class V>
MG_INLINE V bernoulli_series(V x, auto weight) {
  constexpr double numbers[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
  V sum{};
#pragma GCC unroll 8
  for (int k = is_single<V> ? 4 : 8; k > 0; --k) sum = sum * x + Lane<V>(numbers[k - 1] * weight(2. * k));
  return sum;
}

template <class T>
MG_INLINE T with_sign_of(T magnitude, T sign) {
  return std::copysign(magnitude, sign);
}

// The sine of pi x up to its sign. The reduction is exact, so the zeros are too.
template <class V>
MG_INLINE V reduced_sin_pi(V x) {
  return sin(like(x, std::numbers::pi) * (x - round(x)));
}

// exp(x^2) erfc(x) for x >= 0, which neither overflows nor vanishes.
template <class V>
MG_INLINE V scaled_tail(V x) {
  V near;
  if constexpr (Vector<V>)
    near = 2 * normal_tail(x * like(x, std::numbers::sqrt2), like(x, 1));
  else
    near = std::erfc(x) * std::exp(x * x);
  const V inverse = 1 / x;
  const V far = nested_series<is_single<V> ? 4 : 8>(inverse * inverse, [](double k) { return 0.5 - k; });
  return x > (is_single<V> ? 8 : 25) ? like(x, std::numbers::inv_sqrtpi) * inverse * far : near;
}

template <class V>
MG_INLINE V erfc(V x) {
  if constexpr (Vector<V>) {
    const V size = at_most(abs(x), 27.5), tail = 2 * normal_tail(size * like(x, std::numbers::sqrt2), decay(-x * x));
    return x < 0 ? 2 - tail : x == 0 ? 1 : tail;
  } else {
    return std::erfc(x);
  }
}

// The x >= 0 with erf(x) = y and erfc(x) = rest. The two add up to 1, but only the smaller need be exact.
template <class V>
MG_INLINE V inverse_erf_by_steps(V y, V rest) {
  constexpr double shape = 0.147;  // of Winitzki's estimate, which is right to 0.2%
  const auto is_tail = rest < y;
  const V log_rest = log(rest), spread = -(log_rest + log1p(y)), half_root_pi = like(y, 0.5 / std::numbers::inv_sqrtpi);
  const V middle = like(y, 2 / (std::numbers::pi * shape)) - spread / 2;
  V x = y < like(y, 0.1) ? y * half_root_pi : sqrt(sqrt(middle * middle + spread / like(y, shape)) - middle);
  for (int step = 0; step < (is_single<V> ? 1 : 2); ++step) {  // Halley's, on log(erfc) in the tail
    const V tail = scaled_tail(x);
    const V newton = half_root_pi * (is_tail ? (log(tail) - x * x - log_rest) * tail : (y - erf(x)) * exp(x * x));
    x += newton / (1 + newton * (is_tail ? 0.5f / (half_root_pi * tail) - x : -x));
  }
  return rest == 0 ? like(y, HUGE_VAL) : x;
}

template <class V>
MG_INLINE V inverse_erf(V y, V rest) {
#ifdef MG_TARGET
  if constexpr (Vector<V>) {
    const V spread = -log(rest * (1 + y)), central = y * polynomial(spread - 3, fitted::inverse_erf);
    return any(spread > 6) ? (spread > 6 ? inverse_erf_by_steps(y, rest) : central) : central;
  }
#endif
  return inverse_erf_by_steps(y, rest);
}

// The recurrences of the gamma function's family move an argument up by this much, to where its series are exact.
template <class V>
inline constexpr int gamma_shift = is_single<V> ? 5 : 10;

// Its error is that of rounding a number near 10, so it suits only a result that is then narrowed.
template <class V>
MG_INLINE V stirling_lgamma(V x) {
  const V z = x < 0 ? 1 - x : x, w = z + 4;
  const V correction = bernoulli_series(1 / (w * w), [](double n) { return 1 / (n * (n - 1)); }) / w;
  const V of_w = (w - 0.5) * log(w) - w - std::log(normal_peak) + correction, steps = z * (z + 1) * (z + 2) * (z + 3);
  const V of_steps = log(any(x < 0) ? (x < 0 ? steps * std::numbers::pi / abs(reduced_sin_pi(x)) : steps) : steps);
  const V result = x < 0 ? of_steps - of_w : of_w - of_steps;
  return (x == 1) | (x == 2) ? 0 : abs(x) == HUGE_VAL ? abs(x) : result;
}

template <class V>
MG_INLINE V lgamma(V x) {
#ifdef MG_TARGET
  if constexpr (Vector<V> && is_single<V>)
    return in_double([](auto wide) __attribute__((always_inline)) { return stirling_lgamma(wide); }, x);
#endif
#ifdef __CUDA_ARCH__
  return ::lgamma(x);
#else
  int sign;  // std::lgamma would write it to a global, from every thread
  return each_lane([&](double lane) { return Lane<V>(::lgamma_r(lane, &sign)); }, x);
#endif
}

template <class V>
MG_INLINE V digamma(V x) {
  V z = x < 0 ? 1 - x : x, steps{};
  for (int k = 0; k < gamma_shift<V>; ++k, z += 1) steps += 1 / z;
  const V r = 1 / z, result = log(z) - r / 2 - r * r * bernoulli_series(r * r, [](double n) { return 1 / n; }) - steps;
  const V pi = like(x, std::numbers::pi), part = x - round(x);
  return x < 0 ? (part == 0 ? like(x, NAN) : result - pi / tan(pi * part)) : result;
}

template <class V>
MG_INLINE V trigamma(V x) {
  V z = x < 0 ? 1 - x : x, steps{};
  for (int k = 0; k < gamma_shift<V>; ++k, z += 1) steps += 1 / (z * z);
  const V r = 1 / z, result = steps + r + r * r * (0.5f + r * bernoulli_series(r * r, [](double) { return 1.; }));
  const V mirror = like(x, std::numbers::pi) / reduced_sin_pi(x);
  return x < 0 ? mirror * mirror - result : result;
}

// Hurwitz's sum of (q + k)^-s over k = 0, 1, ... for q > 0, by Euler and Maclaurin's formula.
MG_INLINE double zeta_of_positive(double s, double q) {
  double sum = 0;
  for (int k = 0; k < 9; ++k, q += 1) sum += std::pow(q, -s);
  const double tail = bernoulli_series(1 / (q * q), [s](double n) {
    double weight = 1 / n;
    for (double k = 1; k < n; ++k) weight *= (s + k - 1) / k;
    return weight;
  });
  return sum + std::pow(q, 1 - s) * (1 / (s - 1) + (0.5 + tail / q) / q);
}

MG_INLINE double zeta(double s, double q) {
  if (s <= 1) return s == 1 ? HUGE_VAL : NAN;
  if (!(q <= 0)) return zeta_of_positive(s, q);
  const double part = q - std::floor(q);
  if (part == 0 || s != std::floor(s)) return part == 0 ? HUGE_VAL : NAN;
  return zeta_of_positive(s, part) + std::pow(-1., s) * (zeta_of_positive(s, 1 - part) - zeta_of_positive(s, 1 - q));
}

// The modified Bessel function of the first kind, of order 0 or 1; if it is scaled, times exp(-|x|).
template <int order, bool is_scaled, class V>
MG_INLINE V bessel_i(V x) {
  const V size = abs(x);
  const auto is_far = size > (is_single<V> ? 9 : 20);
  const V near = nested_series<is_single<V> ? 17 : 36>(x * x, [](double k) { return 0.25 / (k * (k + order)); });
  const V far = nested_series<is_single<V> ? 9 : 24>(
      1 / size, [](double k) { return ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k); });
  const V value = is_far ? far * like(x, normal_peak) / sqrt(size) : order ? near * size / 2 : near;
  const V result = value * exp(is_scaled ? (is_far ? 0 : -size) : (is_far ? size : 0));
  return order ? with_sign_of(result, x) : result;
}

template <class V>
MG_INLINE V log_add_exp(V a, V b) {
  return maximum(a, b) + log1p(decay(a == b ? 0 : -abs(a - b)));  // equal infinities have no difference
}

}  // namespace mg::math
