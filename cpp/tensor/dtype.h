// Element types and devices.
#pragma once

#include <cfloat>

#include "tensor/error.h"

namespace mg {

enum class DType : uint8_t { boolean, uint8, int32, int64, float32, float64 };

enum class Device : uint8_t { cpu, cuda };

// No implicit cast goes down a category.
enum class Category : uint8_t { boolean, integer, floating };

struct DTypeTraits {
  const char* name;
  Category category;
  int size;  // in bytes
  bool is_signed;
  int digits;  // in base 2, of the magnitude of an integer or of the significand of a float
  double largest;
};

// In the order of `DType`. Within a category, no type comes before one that it can hold.
inline constexpr DTypeTraits dtype_traits[] = {
    {"bool", Category::boolean, 1, false, 1, 1},           {"uint8", Category::integer, 1, false, 8, UINT8_MAX},
    {"int32", Category::integer, 4, true, 31, INT32_MAX},  {"int64", Category::integer, 8, true, 63, 0x1p63},
    {"float32", Category::floating, 4, true, 24, FLT_MAX}, {"float64", Category::floating, 8, true, 53, DBL_MAX},
};
inline constexpr int dtype_count = std::size(dtype_traits);

constexpr const DTypeTraits& traits_of(DType dtype) { return dtype_traits[int(dtype)]; }
constexpr Category category(DType dtype) { return traits_of(dtype).category; }
constexpr int64_t item_size(DType dtype) { return traits_of(dtype).size; }
constexpr bool is_floating(DType dtype) { return category(dtype) == Category::floating; }

// Whether an index or a condition of this type is a mask.
constexpr bool is_mask_type(DType dtype) { return dtype == DType::boolean || dtype == DType::uint8; }

// The order of the promotion lattice: a higher category takes anything, and the same one what it can hold exactly.
constexpr bool promotes_to(DType from, DType to) {
  const DTypeTraits &a = traits_of(from), &b = traits_of(to);
  if (a.category != b.category) return a.category < b.category;
  return a.digits <= b.digits && a.largest <= b.largest && a.is_signed <= b.is_signed;
}

// The first type to which both promote. It may be neither of them.
constexpr DType promote(DType a, DType b) {
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  int both = 0;
  while (!promotes_to(a, DType(both)) || !promotes_to(b, DType(both))) ++both;
  return DType(both);
}

inline std::string to_string(DType dtype) { return traits_of(dtype).name; }

inline std::string to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

// What Python floats become, and what integers become in an op such as `exp`.
inline DType default_dtype = DType::float32;

template <class T>
inline constexpr DType dtype_of = std::is_same_v<T, bool>      ? DType::boolean
                                  : std::is_same_v<T, uint8_t> ? DType::uint8
                                  : std::is_same_v<T, int32_t> ? DType::int32
                                  : std::is_integral_v<T>      ? DType::int64
                                  : std::is_same_v<T, float>   ? DType::float32
                                                               : DType::float64;

// Calls `body` with a zero of the C++ type: with_float_type(dtype, [&]<class T>(T) { ... });
decltype(auto) with_float_type(DType dtype, auto&& body) {
  if (dtype == DType::float32) return body(float{});
  check(dtype == DType::float64, "expected float32 or float64, but got ", dtype);
  return body(double{});
}

decltype(auto) with_type(DType dtype, auto&& body) {
  switch (dtype) {
    case DType::boolean:
      return body(bool{});
    case DType::uint8:
      return body(uint8_t{});
    case DType::int32:
      return body(int32_t{});
    case DType::int64:
      return body(int64_t{});
    default:
      return with_float_type(dtype, body);
  }
}

}  // namespace mg
