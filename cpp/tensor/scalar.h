// A Python number: a bool, an integer, a float or a complex number. Integers never pass through floats.
#pragma once

#include "tensor/dtype.h"

namespace mg {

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

  Scalar(Half value) : Scalar(float(value)) {}
  Scalar(BFloat16 value) : Scalar(float(value)) {}
  template <class T>
  Scalar(Complex<T> value) : dtype_(DType::complex128), real_(value.real), imag_(value.imag) {}

  // An integer from 2^63 up. It can become a float, and raises if it is asked to be anything else.
  static Scalar huge_integer(uint64_t value) {
    Scalar scalar(int64_t(value ^ 1ull << 63));
    scalar.is_huge_ = true;
    return scalar;
  }

  DType dtype() const { return dtype_; }  // boolean, int64, float64 or complex128
  DType natural_dtype() const {
    return !is_floating(dtype_) ? dtype_ : is_complex(dtype_) ? complex_type(default_dtype) : default_dtype;
  }

  // Raises rather than drop an imaginary part.
  template <class T>
  T as() const {
    if (is_huge_) [[unlikely]] {
      check(is_floating(dtype_of<T>), "overflow: an integer does not fit in 64 bits");
      return convert<T>(double(integer_) + 0x1p63);
    }
    if (is_complex(dtype_)) [[unlikely]] {
      check(is_complex_type<T> || std::is_same_v<T, bool> || imag_ == 0,
            "expected a real number, but got a complex one");
      return convert<T>(Complex<double>{real_, imag_});
    }
    return is_floating(dtype_) ? convert<T>(real_) : convert<T>(integer_);
  }

  bool equals(double number) const { return imag_ == 0 && as<double>() == number; }

  void store(void* address, DType dtype) const {
    if (dtype == DType::float32) return void(*static_cast<float*>(address) = as<float>());
    store_any(address, dtype);
  }

  // The number that a tensor of `dtype` would hold.
  Scalar rounded_to(DType dtype) const;

  // Raises unless `dtype` can hold the value. As in PyTorch, uint8 takes small negative numbers and wraps them.
  void check_fits(const char* op, DType dtype) const {
    if (category(dtype) != Category::integer || (dtype == DType::int64 && !is_floating(dtype_))) return;
    const double limit = traits_of(dtype).largest + 1, value = as<double>();
    check(value >= -limit && value < limit, op, ": value ", value, " cannot be converted to ", dtype,
          " without overflow");
  }

 private:
  void store_any(void* address, DType dtype) const;

  DType dtype_ = DType::int64;
  bool is_huge_ = false;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  double imag_ = 0;
};

}  // namespace mg
