// Division that rounds, with Python's signs. No integer division traps: a zero divisor, which the op has already
// refused, gives zero, and the smallest integer divided by -1 wraps.
#pragma once

#include "kernels/math.h"

namespace mg::math {

template <class V>
MG_INLINE V trunc_divide(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return b == 0 ? 0 : std::is_signed_v<V> && b == V(-1) ? -a : a / b;
  } else {
    return trunc(a / b);
  }
}

// The remainder of `trunc_divide`, which has the sign of `a`.
template <class T>
MG_INLINE T trunc_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return a - trunc_divide(a, b) * b;
  else
    return std::fmod(a, b);
}

// The same for vectors. While the quotient is small, rounding makes it at most one too large, and a fused multiply-add
// gives the rest exactly.
template <Vector V>
MG_INLINE V trunc_remainder(V a, V b) {
  const auto slowly = [](auto x, auto y) { return std::fmod(x, y); };
#if defined(MG_TARGET) && (defined(__FMA__) || defined(__aarch64__))
  const V x = abs(a), y = abs(b), quotient = trunc(x / y);
  if (!cpu::any_lane(~((quotient < 0x1p22f) & (y - y == 0)))) {
    V rest;
    for (int i = 0; i < lane_count<V>; ++i) rest[i] = std::fma(-quotient[i], y[i], x[i]);
    return with_sign_of(rest < 0 ? rest + y : rest, a);
  }
#endif
  return each_lane(slowly, a, b);
}

template <class T>
MG_INLINE auto rounded_up(T trunc_remainder, T divisor) {
  return (trunc_remainder != 0) & ((trunc_remainder < T{}) != (divisor < T{}));
}

template <class T>
MG_INLINE T remainder(T a, T b) {
  const T rest = trunc_remainder(a, b);
  return rounded_up(rest, b) ? rest + b : rest;
}

template <class T>
MG_INLINE T floor_divide(T a, T b) {
  const T rest = trunc_remainder(a, b);
  if constexpr (std::is_integral_v<T>) {
    return trunc_divide(a, b) - rounded_up(rest, b);
  } else {
    // floor(a / b) can be off by one, because the quotient is rounded first. This quotient is nearly whole.
    const T whole = round((a - rest) / b);
    return b == 0 ? a / b : rounded_up(rest, b) ? whole - 1 : whole;
  }
}

}  // namespace mg::math
