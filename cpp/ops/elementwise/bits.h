// Ops that look at how a number is stored: its sign bit, its neighbours, NaN, and an integer's bits and divisors.
#pragma once

#include "kernels/special.h"
#include "ops/elementwise/definition.h"

namespace mg::elementwise {

struct Signbit : Discrete<1> {
  template <class T>
  MG_INLINE static bool forward(T a) {
    if constexpr (std::is_floating_point_v<T>)
      return std::copysign(T(1), a) < 0;
    else
      return int64_t(a) >> 63;
  }
};

struct Copysign : Binary<to_float> {
  static constexpr auto formula = "da = g * sign(a) * sign(y), db = 0";
  MG_INLINE static auto forward(auto a, auto b) { return math::with_sign_of(a, b); }
  static Tensor grad_a(const Tensor& g, Input<0> a, Output y) { return g * (sign(a) * sign(y)); }
  static Tensor grad_b(const Tensor& g) { return where(false, g, 0); }
};

struct Nextafter : Binary<to_float> {
  static constexpr auto formula = "da = g where a != b, db = 0";
  template <class V>
  MG_INLINE static V forward(V a, V b) {
    if constexpr (math::Vector<V>) {  // As integers, the floats of one sign count away from zero.
      using Bits = decltype(a < b);
      const V moved = V(Bits(a) + (((a < b) ^ (a > 0)) | 1));
      const V next = a == 0 ? math::with_sign_of(V(Bits{} + 1), b) : moved;
      return a == b ? b : (a < b) | (a > b) ? next : a + b;
    } else {
      return std::nextafter(a, b);
    }
  }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> b) { return where(ne(a, b), g, 0); }
  static Tensor grad_b(const Tensor& g) { return where(false, g, 0); }
};

template <bool is_max>
struct ExtremeNumber : Binary<any_type> {
  static constexpr auto formula = "g goes to the one that is chosen, half each on a tie";
  MG_INLINE static auto forward(auto a, auto b) { return a != a ? b : (is_max ? b > a : b < a) ? b : a; }
  static Tensor chooses_a(const Tensor& a, const Tensor& b) { return (is_max ? a >= b : a <= b) | isnan(b); }
  static Tensor grad_a(const Tensor& g, Input<0> a, Input<1> b) {
    return where(chooses_a(a, b), where(eq(a, b), g / 2, g), 0);
  }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) {
    return where(eq(a, b), g / 2, where(chooses_a(a, b), 0, g));
  }
};
using Fmax = ExtremeNumber<true>;
using Fmin = ExtremeNumber<false>;

struct Gcd : Discrete<2, not_float> {
  template <class T>
  MG_INLINE static T forward(T a, T b) {
    using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    Unsigned larger = math::abs(int64_t(a)), smaller = math::abs(int64_t(b));
    while (smaller) {
      const Unsigned rest = larger % smaller;
      larger = smaller, smaller = rest;
    }
    return T(larger);
  }
};

// A count that is negative, or past the width, shifts every bit out.
struct ShiftLeft : Discrete<2, not_float> {
  template <class T>
  MG_INLINE static T forward(T a, T b) {
    return T(uint64_t(b) < 64 ? uint64_t(a) << int(b) : 0);
  }
};

struct ShiftRight : Discrete<2, not_float> {
  template <class T>
  MG_INLINE static T forward(T a, T b) {
    return T(int64_t(a) >> (uint64_t(b) < 64 ? int(b) : 63));
  }
};

}  // namespace mg::elementwise
