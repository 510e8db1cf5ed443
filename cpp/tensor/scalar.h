// A Python number: a bool, an integer or a float. Integers never pass through floats.
#pragma once

#include "tensor/dtype.h"

namespace mg {

// A cast that is defined for every value: NaN and floats beyond int64 give its smallest value, then integers wrap.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return To(value >= From(-0x1p63) && value < From(0x1p63) ? int64_t(value) : INT64_MIN);
  } else {
    return To(value);
  }
}

class Scalar {
 public:
  Scalar() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      dtype_ = DType::float64, real_ = value;
    } else {
      dtype_ = std::is_same_v<T, bool> ? DType::boolean : DType::int64, integer_ = value;
    }
  }

  // An integer from 2^63 up. It can become a float, and raises if it is asked to be anything else.
  static Scalar huge_integer(uint64_t value) {
    Scalar scalar(int64_t(value ^ 1ull << 63));
    scalar.is_huge_ = true;
    return scalar;
  }

  DType dtype() const { return dtype_; }  // boolean, int64 or float64
  DType natural_dtype() const { return is_floating(dtype_) ? default_dtype : dtype_; }

  template <class T>
  T as() const {
    if (is_huge_) [[unlikely]] {
      check(std::is_floating_point_v<T>, "overflow: an integer does not fit in 64 bits");
      return convert<T>(double(integer_) + 0x1p63);
    }
    return is_floating(dtype_) ? convert<T>(real_) : convert<T>(integer_);
  }

  void store(void* address, DType dtype) const {
    with_type(dtype, [&]<class T>(T) { *static_cast<T*>(address) = as<T>(); });
  }

  // Raises unless `dtype` can hold the value. As in PyTorch, uint8 takes small negative numbers and wraps them.
  void check_fits(const char* op, DType dtype) const {
    if (category(dtype) != Category::integer || (dtype == DType::int64 && !is_floating(dtype_))) return;
    const double limit = traits_of(dtype).largest + 1, value = as<double>();
    check(value >= -limit && value < limit, op, ": value ", value, " cannot be converted to ", dtype,
          " without overflow");
  }

 private:
  DType dtype_ = DType::int64;
  bool is_huge_ = false;
  union {
    int64_t integer_ = 0;
    double real_;
  };
};

}  // namespace mg
