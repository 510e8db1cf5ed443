// Vector forms of the functions in kernels/math.h, accurate to a few units in the last place. Include that file.
//
// Each one reduces its argument to a small interval, where a Taylor series or a fitted polynomial needs few terms.
#pragma once

#include <array>
#include <limits>

#include "kernels/cpu/polynomials.h"
#include "kernels/cpu/simd.h"

namespace mg::math {

template <Vector V>
struct FloatFormat {
  using T = Lane<V>;
  using Bits = decltype(V{} < V{});
  static constexpr bool is_single = sizeof(T) == 4;
  static constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T infinity = std::numeric_limits<T>::infinity();

  // Adding this pushes a small number's fraction out of the mantissa, and leaves the rounded number in its low bits.
  static constexpr T rounder = T(3) * T(int64_t{1} << (mantissa_bits - 1));

  // log(2) in two parts; the first has so few bits that its product with an exponent is exact.
  static constexpr T ln2_high = is_single ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  static constexpr T ln2_low = is_single ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;
};

// The even and the odd terms form two chains, because waiting on one long chain would leave the multipliers idle.
template <Vector V, size_t terms>
MG_INLINE V polynomial(V x, const std::array<Lane<V>, terms>& coefficients) {
  const V squared = x * x;
  V sums[2];
#pragma GCC unroll 32
  for (int k = terms - 1; k >= 0; --k)
    sums[k % 2] = k + 2 >= int(terms) ? splat<V>(coefficients[k]) : sums[k % 2] * squared + coefficients[k];
  return sums[1] * x + sums[0];
}

// One from polynomials.h.
template <Vector V, class Single, class Double>
MG_INLINE V polynomial(V x, const std::pair<Single, Double>& fit) {
  return polynomial(x, std::get<!FloatFormat<V>::is_single>(fit));
}

// coefficient(0) + coefficient(1) * x + ..., with `terms` terms that are worked out while compiling.
template <int terms, Vector V, class Coefficient>
MG_INLINE V series(V x, Coefficient) {
  constexpr auto coefficients = [] {
    std::array<Lane<V>, terms> values{};
    for (int k = 0; k < terms; ++k) values[k] = Lane<V>(Coefficient{}(k));
    return values;
  }();
  return polynomial(x, coefficients);
}

constexpr double inverse_factorial(int n) { return n < 2 ? 1 : inverse_factorial(n - 1) / n; }

template <Vector M>
MG_INLINE bool any(M holds) {
  return cpu::any_lane(holds);
}

template <Vector V, class... Rest>
MG_INLINE V in_double(auto function, V x, Rest... rest) {
  if constexpr (FloatFormat<V>::is_single) {
    using Wide = cpu::Vec<double, 2 * sizeof(V)>;
    struct Halves {
      cpu::Vec<double, sizeof(V)> half[2];
    };
    const auto widened = [](V narrow) __attribute__((always_inline)) {
      const Wide wide = __builtin_convertvector(narrow, Wide);
      Halves halves;
      std::memcpy(&halves, &wide, sizeof wide);
      return halves;
    };
    const Halves all[] = {widened(x), widened(rest)...};
    Halves results;
    [&]<size_t... k>(std::index_sequence<k...>) __attribute__((always_inline)) {
      for (int i = 0; i < 2; ++i) results.half[i] = function(all[k].half[i]...);
    }(std::index_sequence_for<V, Rest...>{});
    Wide wide;
    std::memcpy(&wide, &results, sizeof wide);
    return __builtin_convertvector(wide, V);
  } else {
    return function(x, rest...);
  }
}

template <Vector V>
MG_INLINE V abs(V x) {
  using Bits = typename FloatFormat<V>::Bits;
  return V(Bits(x) & ~Bits(-V{}));
}

template <Vector V>
MG_INLINE V with_sign_of(V magnitude, V sign) {
  using Bits = typename FloatFormat<V>::Bits;
  return V(Bits(abs(magnitude)) | (Bits(sign) & Bits(-V{})));
}

template <Vector V>
MG_INLINE V sqrt(V x) {
  return cpu::square_root(x);
}

template <Vector V>
MG_INLINE V round(V x) {
  constexpr Lane<V> whole = Lane<V>(int64_t{1} << FloatFormat<V>::mantissa_bits);  // from here on there is no fraction
  return abs(x) < whole ? with_sign_of(abs(x) + whole - whole, x) : x;
}

template <Vector V>
MG_INLINE V floor(V x) {
  const V nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <Vector V>
MG_INLINE V trunc(V x) {
  return with_sign_of(floor(abs(x)), x);
}

// exp(x) = 2^n * (1 + fraction), for an x that is not huge.
template <Vector V>
struct Exponential {
  using F = FloatFormat<V>;
  using Bits = typename F::Bits;
  static constexpr Lane<V> biaser = F::rounder + F::bias;
  static constexpr Lane<V> underflow = -F::bias * std::numbers::ln2;  // the x at which `power` is zero
  static constexpr Lane<V> limit = F::is_single ? 110 : 750;          // beyond it, exp is 0 or infinity

  V biased, n, fraction;  // `biased` has the exponent field of 2^n in its low bits

  MG_INLINE explicit Exponential(V x) : biased(x * Lane<V>(std::numbers::log2e) + biaser), n(biased - biaser) {
    const V r = x - n * F::ln2_high - n * F::ln2_low;
    fraction = r + r * r * polynomial(r, fitted::exp);
  }

  // 2^n, if the format has an exponent for it.
  MG_INLINE V power() const { return V(Bits(biased) << F::mantissa_bits); }

  // factor * exp(x), for any n: the power goes in as two halves, which stay normal where their product does not.
  MG_INLINE V times(Lane<V> factor) const {
    const Bits half = Bits(n * Lane<V>(0.5) + F::rounder);
    const V first = factor * V((half + F::bias) << F::mantissa_bits);
    return (fraction * first + first) * V((Bits(biased) - half) << F::mantissa_bits);
  }

  MG_INLINE V minus_one() const { return fraction * power() + (power() - 1); }
};

// These keep a NaN in x.
template <Vector V>
MG_INLINE V at_least(V x, Lane<V> bound) {
  return x < bound ? bound : x;
}
template <Vector V>
MG_INLINE V at_most(V x, Lane<V> bound) {
  return x > bound ? bound : x;
}

template <Vector V>
MG_INLINE V exp(V x) {
  return Exponential<V>(at_most(at_least(x, -Exponential<V>::limit), Exponential<V>::limit)).times(1);
}

// A mask's -inf never reaches the products, since an underflow is slow on some processors.
template <Vector V>
MG_INLINE V decay(V x) {
  const auto vanishes = x < -Exponential<V>::limit;
  return vanishes ? 0 : Exponential<V>(vanishes ? 0 : x).times(1);
}

template <Vector V>
MG_INLINE V flushed_decay(V x) {
  const Exponential<V> e(at_least(x, Exponential<V>::underflow));
  return e.fraction * e.power() + e.power();
}

template <Vector V>
MG_INLINE V expm1(V x) {
  const Exponential<V> e(at_most(at_least(x, -40), Exponential<V>::limit));
  return x > 40 ? e.times(1) : e.minus_one();
}

template <Vector V>
MG_INLINE V tanh(V x) {
  const V grown = Exponential<V>(2 * at_most(abs(x), 20)).minus_one();
  return with_sign_of(grown / (grown + 2), x);
}

// With m = exp(x) - 1, sinh(x) = (m + m / (m + 1)) / 2, in which nothing cancels.
template <Vector V>
MG_INLINE V sinh(V x) {
  const Exponential<V> e(at_most(abs(x), Exponential<V>::limit));
  const V grown = e.minus_one();
  return with_sign_of(abs(x) > 40 ? e.times(0.5) : 0.5f * (grown + grown / (grown + 1)), x);
}

template <Vector V>
MG_INLINE V cosh(V x) {
  const V half = Exponential<V>(at_most(abs(x), Exponential<V>::limit)).times(0.5);
  return half + 0.25f / half;
}

// The chance that a standard normal exceeds x >= 0, given bell = exp(-x^2 / 2).
template <Vector V>
MG_INLINE V normal_tail(V x, V bell) {
  const V inverse = 1 / (x + 3);
  return bell * inverse * polynomial(1 - 6 * inverse, fitted::normal_tail);
}

template <Vector V>
MG_INLINE V normal_cdf(V x) {
  const V tail = normal_tail(abs(x), flushed_decay(-0.5f * x * x));
  return x < 0 ? tail : 1 - tail;
}

template <Vector V>
MG_INLINE V erf(V x) {
  const V squared = x * x, tail = normal_tail(abs(x) * like(x, std::numbers::sqrt2), flushed_decay(-squared));
  return squared < 1 ? x + x * polynomial(squared, fitted::erf) : with_sign_of(1 - 2 * tail, x);
}

// 2 atanh(s) / s - 2, for |s| < 0.18.
template <Vector V>
MG_INLINE V atanh_excess(V s) {
  return s * s * series<FloatFormat<V>::is_single ? 4 : 10>(s * s, [](int k) { return 2.0 / (2 * k + 3); });
}

// log(x) = exponent * log(2) + of_mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
template <Vector V>
struct Logarithm {
  V exponent, excess, of_mantissa;  // the mantissa is 1 + excess

  MG_INLINE explicit Logarithm(V x) {
    using F = FloatFormat<V>;
    using T = Lane<V>;
    using Bits = typename F::Bits;
    const auto is_subnormal = x < std::numeric_limits<T>::min();
    const Bits bits = Bits(is_subnormal ? x * T(0x1p60) : x);
    const Bits power = (bits - Bits(splat<V>(T(1 / std::numbers::sqrt2)))) >> F::mantissa_bits;
    exponent = V(power + Bits(splat<V>(F::rounder))) - (is_subnormal ? splat<V>(F::rounder + 60) : F::rounder);

    // log(1 + f) = 2 atanh(s) for s = f / (2 + f), and 2s = f - s * f.
    const V f = excess = V(bits - (power << F::mantissa_bits)) - 1, s = f / (2 + f);
    of_mantissa = f - s * (f - atanh_excess(s));
    of_mantissa = x > 0 ? (x == F::infinity ? x : of_mantissa)
                        : (x == 0 ? splat<V>(-F::infinity) : std::numeric_limits<T>::quiet_NaN());
  }
};

template <Vector V>
MG_INLINE V log(V x) {
  const Logarithm<V> l(x);
  return l.exponent * FloatFormat<V>::ln2_high + (l.exponent * FloatFormat<V>::ln2_low + l.of_mantissa);
}

template <Vector V>
MG_INLINE V log2(V x) {
  const Logarithm<V> l(x);
  return l.exponent + l.of_mantissa * Lane<V>(std::numbers::log2e);
}

template <Vector V>
MG_INLINE V log10(V x) {
  return log(x) / Lane<V>(std::numbers::ln10);
}

// The second term restores what rounding 1 + x lost.
template <Vector V>
MG_INLINE V log1p(V x) {
  const V sum = 1 + x, lost = (x - (sum - 1)) / sum;
  return log(sum) + (lost == lost ? lost : 0);
}

// pow for floats. It works in double, because an error in the logarithm comes out multiplied by the exponent.
template <Vector V>
MG_INLINE V pow_by_logarithm(V base, V exponent) {
  const auto power = [](auto x, auto y)
                         __attribute__((always_inline)) { return flushed_decay(at_most(y * log(x), 100)); };
  const V magnitude = in_double(power, abs(base), exponent);
  if (!any((base <= 0) | (base == 1))) return magnitude;

  const auto is_whole = round(exponent) == exponent, is_even = round(0.5f * exponent) == 0.5f * exponent;
  const V size = (base == 1) | ((base == -1) & is_whole) ? 1 : magnitude;
  const auto is_complex = (base < 0) & (base > -FloatFormat<V>::infinity) & ~is_whole;
  return is_complex ? std::numeric_limits<float>::quiet_NaN() : is_whole & ~is_even ? with_sign_of(size, base) : size;
}

// pow for doubles. Each large term is split into a head, with so few bits that sums and products of heads are exact,
// and a small rest. A large exponent would magnify the rests' errors, and a whole one may have an exact result: those
// go to the library.
template <Vector V>
MG_INLINE V pow_by_parts(V base, V exponent) {
  using F = FloatFormat<V>;
  const auto head = [](V x, double unit)
                        __attribute__((always_inline)) { return x + F::rounder * unit - F::rounder * unit; };
  const Logarithm<V> l(base);
  const V f = l.excess, inverse = 1 / (2 + f), s = f * inverse, s_head = head(s, 0x1p-26), f_head = head(f, 0x1p-26);
  const V s_rest = (f - 2 * s_head - s_head * f_head - s_head * (f - f_head)) * inverse;
  const V log_rest = 2 * s_rest + (s_head + s_rest) * atanh_excess(s_head + s_rest);  // log(1 + f) - 2 s_head

  // The result is 2^n exp(r).
  const V y_head = head(exponent, 0x1p-16), y_rest = exponent - y_head;
  const V n = head(exponent * (l.exponent + (2 * s_head + log_rest) * std::numbers::log2e), 1),
          twos = y_head * l.exponent - n;
  const V r_head = twos * F::ln2_high + 2 * y_head * s_head;
  const V r_rest = twos * F::ln2_low + y_rest * (l.exponent * std::numbers::ln2 + 2 * s_head) + exponent * log_rest;
  const V r = r_head + r_rest, curve = r * r * series<12>(r, [](int k) { return inverse_factorial(k + 2); });
  const V result =
      (1 + r_head + (r_rest + curve)) * V(typename F::Bits(n + Exponential<V>::biaser) << F::mantissa_bits);

  const auto is_right =
      (base > 0) & (base < F::infinity) & (abs(exponent) < 12) & (abs(n) < 1000) & (head(exponent, 1) != exponent);
  if (!any(~is_right)) return result;
  return is_right ? result : each_lane([](auto a, auto b) { return std::pow(a, b); }, base, exponent);
}

// Small whole powers, which are most of those used, are products.
template <Vector V>
MG_INLINE V pow(V base, V exponent) {
  const V size = abs(exponent), square = base * base;
  V product = size == 2 ? square : size == 3 ? square * base : size == 1 ? base : 1;
  const auto is_whole = (size == 0) | (size == 1) | (size == 2) | (size == 3);
  if (!any(~is_whole | (exponent < 0))) return product;

  // The other powers that derivatives and norms ask for. A base that is not huge or tiny keeps each step normal.
  const auto is_moderate = (abs(base) > 1e-12f) & (abs(base) < 1e12f),
             is_root = ((size == 0.5f) | (size == 1.5f)) & (base > 0);
  const auto is_general = ~((is_whole & ((exponent >= -1) | is_moderate)) | (is_root & is_moderate));
  if (any(is_root)) product = is_root ? sqrt(abs(base)) * (size > 1 ? base : 1) : product;
  if (any(exponent < 0)) product = exponent < 0 ? 1 / product : product;
  if (!any(is_general)) return product;
  if constexpr (FloatFormat<V>::is_single)
    return is_general ? pow_by_logarithm(base, exponent) : product;
  else
    return is_general ? pow_by_parts(base, exponent) : product;
}

}  // namespace mg::math
