// Mathematical functions of a scalar or a SIMD vector. Scalars use the standard library; the vector forms are in
// cpu/vector_math.h and cpu/vector_trigonometry.h. All of them propagate NaN.
#pragma once

#include <cmath>
#include <numbers>

#include "kernels/lanes.h"

namespace mg::math {

// A constant in the type of `x`.
template <class V>
MG_INLINE V like(V, double value) {
  return splat<V>(Lane<V>(value));
}

template <class V>
MG_INLINE V maximum(V a, V b) {
  return b != b ? b : b > a ? b : a;
}

template <class V>
MG_INLINE V minimum(V a, V b) {
  return b != b ? b : b < a ? b : a;
}

// These are the identity on integers.
#define MG_ROUNDING_FUNCTION(name, standard) \
  template <class T>                         \
  MG_INLINE T name(T x) {                    \
    if constexpr (std::is_integral_v<T>)     \
      return x;                              \
    else                                     \
      return std::standard(x);               \
  }
MG_ROUNDING_FUNCTION(floor, floor)
MG_ROUNDING_FUNCTION(trunc, trunc)
MG_ROUNDING_FUNCTION(round, nearbyint)
#undef MG_ROUNDING_FUNCTION

template <class T>
MG_INLINE T abs(T x) {
  if constexpr (std::is_floating_point_v<T>)
    return std::fabs(x);
  else
    return x < T{} ? -x : x;
}

template <class T>
MG_INLINE T pow(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    if (exponent < T{}) return base == 1 || base == T(-1) ? (exponent & 1 ? base : 1) : 0;
    T result = 1;
    for (; exponent > 0; exponent >>= 1, base *= base)
      if (exponent & 1) result *= base;
    return result;
  }
}

#define MG_STANDARD_FUNCTION(name) \
  template <class T>               \
  MG_INLINE T name(T x) {          \
    return std::name(x);           \
  }
MG_STANDARD_FUNCTION(sqrt)
MG_STANDARD_FUNCTION(exp)
MG_STANDARD_FUNCTION(expm1)
MG_STANDARD_FUNCTION(log)
MG_STANDARD_FUNCTION(log1p)
MG_STANDARD_FUNCTION(log2)
MG_STANDARD_FUNCTION(log10)
MG_STANDARD_FUNCTION(sin)
MG_STANDARD_FUNCTION(cos)
MG_STANDARD_FUNCTION(tan)
MG_STANDARD_FUNCTION(asin)
MG_STANDARD_FUNCTION(acos)
MG_STANDARD_FUNCTION(atan)
MG_STANDARD_FUNCTION(sinh)
MG_STANDARD_FUNCTION(cosh)
MG_STANDARD_FUNCTION(tanh)
MG_STANDARD_FUNCTION(erf)
#undef MG_STANDARD_FUNCTION

template <class T>
MG_INLINE T atan2(T y, T x) {
  return std::atan2(y, x);
}

// exp(x) for an x far below overflow, such as x <= 0.
template <class T>
MG_INLINE T decay(T x) {
  return std::exp(x);
}

// The same, for a term that is too small to matter if it is subnormal. The vector form is faster, and gives zero then.
template <class T>
MG_INLINE T flushed_decay(T x) {
  return std::exp(x);
}

// Whether a comparison holds in any lane.
MG_INLINE bool any(bool holds) { return holds; }

// `function` of the same numbers in double precision, rounded back.
template <class T, class... Rest>
MG_INLINE T in_double(auto function, T x, Rest... rest) {
  return T(function(double(x), double(rest)...));
}

// The standard normal distribution function.
template <class T>
MG_INLINE T normal_cdf(T x) {
  return std::erfc(x * T(-1 / std::numbers::sqrt2)) / 2;
}

}  // namespace mg::math

#ifdef MG_TARGET
#include "kernels/cpu/vector_math.h"
#include "kernels/cpu/vector_trigonometry.h"
#endif

namespace mg::math {

template <class V>
MG_INLINE V sigmoid(V x) {
  const V odds = decay(-abs(x));  // of the less likely side
  return (x < 0 ? odds : 1) / (1 + odds);
}

inline constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

template <class V>
MG_INLINE V normal_pdf(V x) {
  return like(x, normal_peak) * flushed_decay(-0.5f * x * x);
}

}  // namespace mg::math
