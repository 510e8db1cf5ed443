// Element types and devices.
#pragma once

#include <cfloat>

#include "tensor/element_types.h"
#include "tensor/error.h"

namespace mg {

enum class DType : uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128
};

enum class Device : uint8_t { cpu, cuda };

// No implicit cast goes down a category.
enum class Category : uint8_t { boolean, integer, floating, complex };

struct DTypeTraits {
  const char* name;
  Category category;
  int size;  // in bytes
  bool is_signed;
  int digits;  // in base 2, of the magnitude of an integer or of the significand of a float
  double largest;
  DType computed_in;  // kernels exist for six types, and the narrow ones borrow those of a wider one
};

// In the order of `DType`. Within a category, no type comes before one that it can hold.
inline constexpr DTypeTraits dtype_traits[] = {
    {"bool", Category::boolean, 1, false, 1, 1, DType::boolean},
    {"uint8", Category::integer, 1, false, 8, UINT8_MAX, DType::uint8},
    {"int8", Category::integer, 1, true, 7, INT8_MAX, DType::int32},
    {"int16", Category::integer, 2, true, 15, INT16_MAX, DType::int32},
    {"int32", Category::integer, 4, true, 31, INT32_MAX, DType::int32},
    {"int64", Category::integer, 8, true, 63, 0x1p63, DType::int64},
    {"float16", Category::floating, 2, true, 11, 65504, DType::float32},
    {"bfloat16", Category::floating, 2, true, 8, 0x1.fep127, DType::float32},
    {"float32", Category::floating, 4, true, 24, FLT_MAX, DType::float32},
    {"float64", Category::floating, 8, true, 53, DBL_MAX, DType::float64},
    {"complex64", Category::complex, 8, true, 24, FLT_MAX, DType::complex64},
    {"complex128", Category::complex, 16, true, 53, DBL_MAX, DType::complex128},
};
inline constexpr int dtype_count = std::size(dtype_traits);

constexpr const DTypeTraits& traits_of(DType dtype) { return dtype_traits[int(dtype)]; }
constexpr Category category(DType dtype) { return traits_of(dtype).category; }
constexpr int64_t item_size(DType dtype) { return traits_of(dtype).size; }
constexpr DType computed_in(DType dtype) { return traits_of(dtype).computed_in; }

// Real or complex: the types that can have gradients.
constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::complex64; }
constexpr bool is_16_bit_float(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

// Whether kernels are compiled for the type. See kernels/widening.h for the others.
constexpr bool is_native(DType dtype) { return computed_in(dtype) == dtype && !is_complex(dtype); }

// The type of a complex number's parts; any other type stays as it is.
constexpr DType real_type(DType dtype) {
  return dtype == DType::complex64 ? DType::float32 : dtype == DType::complex128 ? DType::float64 : dtype;
}
constexpr DType complex_type(DType dtype) {
  return real_type(dtype) == DType::float64 ? DType::complex128 : DType::complex64;
}

// Whether an index or a condition of this type is a mask.
constexpr bool is_mask_type(DType dtype) { return dtype == DType::boolean || dtype == DType::uint8; }

// The order of the promotion lattice. A higher category takes any integer; otherwise a type takes what it holds
// exactly.
constexpr bool promotes_to(DType from, DType to) {
  const DTypeTraits &a = traits_of(from), &b = traits_of(to);
  if (a.category > b.category) return false;
  if (a.category < b.category && !is_floating(from)) return true;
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
inline constexpr DType dtype_of = std::is_same_v<T, bool>              ? DType::boolean
                                  : std::is_same_v<T, uint8_t>         ? DType::uint8
                                  : std::is_same_v<T, int8_t>          ? DType::int8
                                  : std::is_same_v<T, int16_t>         ? DType::int16
                                  : std::is_same_v<T, int32_t>         ? DType::int32
                                  : std::is_integral_v<T>              ? DType::int64
                                  : std::is_same_v<T, Half>            ? DType::float16
                                  : std::is_same_v<T, BFloat16>        ? DType::bfloat16
                                  : std::is_same_v<T, float>           ? DType::float32
                                  : std::is_same_v<T, Complex<float>>  ? DType::complex64
                                  : std::is_same_v<T, Complex<double>> ? DType::complex128
                                                                       : DType::float64;

// Calls `body` with a zero of the C++ type: with_float_type(dtype, [&]<class T>(T) { ... });
decltype(auto) with_float_type(DType dtype, auto&& body) {
  if (dtype == DType::float32) return body(float{});
  check<NotImplementedError>(dtype == DType::float64, "this op has no kernel for ", dtype, " tensors");
  return body(double{});
}

// The same for the native types. It raises for any other.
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

// The same for every type, for code that only moves or casts elements.
decltype(auto) with_any_type(DType dtype, auto&& body) {
  switch (dtype) {
    case DType::int8:
      return body(int8_t{});
    case DType::int16:
      return body(int16_t{});
    case DType::float16:
      return body(Half{});
    case DType::bfloat16:
      return body(BFloat16{});
    case DType::complex64:
      return body(Complex<float>{});
    case DType::complex128:
      return body(Complex<double>{});
    default:
      return with_type(dtype, body);
  }
}

}  // namespace mg
