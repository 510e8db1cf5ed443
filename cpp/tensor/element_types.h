// The element types that C++ lacks: two 16-bit floats, which are only stored, and a plain complex number.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace mg {

// IEEE's binary16: 5 bits of exponent and 10 of fraction. Both conversions are free of branches, so loops vectorise.
struct Half {
  uint16_t bits;

  Half() = default;
  constexpr explicit Half(float value) : bits(0) {
    const uint32_t all = std::bit_cast<uint32_t>(value), magnitude = all & 0x7fffffff;
    // Adding a half shifts a subnormal's digits to the end of a float, where the processor rounds them.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
    const uint32_t normal = (magnitude - rebias + 0xfff + (magnitude >> 13 & 1)) >> 13;  // ties go to even
    const uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;                    // NaN, or infinity
    const uint32_t rounded = magnitude < 113u << 23 ? subnormal : magnitude < 143u << 23 ? normal : beyond;
    bits = uint16_t((all >> 16 & 0x8000) | rounded);
  }

  constexpr operator float() const {
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t subnormal = std::bit_cast<uint32_t>(float(int32_t(magnitude)) * 0x1p-24f);
    const uint32_t normal = (magnitude << 13) + (magnitude < 0x7c00 ? rebias : 2 * rebias);
    return std::bit_cast<float>(uint32_t(bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
  }

  static constexpr uint32_t rebias = (127 - 15) << 23;  // from a float's exponent to ours
};

// The upper half of a float: all of its range, and 7 bits of fraction.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(0) {
    const uint32_t all = std::bit_cast<uint32_t>(value);
    bits = uint16_t(value != value ? 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16);  // ties go to even
  }

  constexpr operator float() const { return std::bit_cast<float>(uint32_t(bits) << 16); }
};

// Laid out as std::complex is, whose header is too slow to include everywhere.
template <class T>
struct Complex {
  T real, imag;

  constexpr Complex operator+(Complex other) const { return {real + other.real, imag + other.imag}; }
};

template <class T>
inline constexpr bool is_16_bit_float_type = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;
template <class T>
inline constexpr bool is_complex_type = std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;

// A cast that is defined for every value. NaN and floats beyond int64 give its smallest value, then integers wrap. A
// complex number loses its imaginary part, unless it is asked whether it is zero.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_complex_type<To> && is_complex_type<From>) {
    return {decltype(To::real)(value.real), decltype(To::real)(value.imag)};
  } else if constexpr (is_complex_type<To>) {
    return {convert<decltype(To::real)>(value), 0};
  } else if constexpr (is_complex_type<From>) {
    return convert<To>(std::is_same_v<To, bool> && value.real == 0 ? value.imag : value.real);
  } else if constexpr (is_16_bit_float_type<To> || is_16_bit_float_type<From>) {
    return To(convert<std::conditional_t<is_16_bit_float_type<To>, float, To>>(float(value)));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return To(value >= From(-0x1p63) && value < From(0x1p63) ? int64_t(value) : INT64_MIN);
  } else {
    return To(value);
  }
}

}  // namespace mg
