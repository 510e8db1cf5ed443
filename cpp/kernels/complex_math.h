// Arithmetic on complex numbers, in the forms that the elementwise definitions use. Include it before them.
#pragma once

#include <cmath>
#include <complex>
#include <numbers>

#include "kernels/lanes.h"
#include "tensor/element_types.h"

namespace mg {

template <class T>
MG_INLINE Complex<T> operator-(Complex<T> a) {
  return {-a.real, -a.imag};
}

template <class T>
MG_INLINE Complex<T> operator-(Complex<T> a, Complex<T> b) {
  return {a.real - b.real, a.imag - b.imag};
}

// Unlike std::complex, it does not rescue infinities from NaN, so it vectorises.
template <class T>
MG_INLINE Complex<T> operator*(Complex<T> a, Complex<T> b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

// Smith's method: a conj(b) / (b conj(b)), with conj(b) first scaled by its larger part so that nothing overflows.
template <class T>
MG_INLINE Complex<T> operator/(Complex<T> a, Complex<T> b) {
  const bool is_flat = std::fabs(b.real) >= std::fabs(b.imag);
  const T larger = is_flat ? b.real : b.imag, smaller = is_flat ? b.imag : b.real;
  const T ratio = smaller / (larger == 0 ? 1 : larger), scale = larger + smaller * ratio;
  const Complex<T> product = a * Complex<T>{is_flat ? 1 : ratio, is_flat ? -ratio : -1};
  return {product.real / scale, product.imag / scale};
}

template <class T>
MG_INLINE bool operator==(Complex<T> a, Complex<T> b) {
  return a.real == b.real && a.imag == b.imag;
}

template <class T>
MG_INLINE bool operator==(Complex<T> a, int b) {
  return a == convert<Complex<T>>(b);
}

template <class T>
MG_INLINE Complex<T> operator-(int a, Complex<T> b) {
  return convert<Complex<T>>(a) - b;
}

template <class T>
MG_INLINE Complex<T> operator/(int a, Complex<T> b) {
  return convert<Complex<T>>(a) / b;
}

namespace math {

template <class T>
MG_INLINE std::complex<T> standard(Complex<T> z) {
  return {z.real, z.imag};
}

template <class T>
MG_INLINE Complex<T> plain(std::complex<T> z) {
  return {z.real(), z.imag()};
}

#define MG_COMPLEX_FUNCTION(name, expression)     \
  template <class T>                              \
  MG_INLINE Complex<T> name(Complex<T> operand) { \
    const std::complex<T> z = standard(operand);  \
    return plain(expression);                     \
  }
MG_COMPLEX_FUNCTION(sqrt, std::sqrt(z))
MG_COMPLEX_FUNCTION(exp, std::exp(z))
MG_COMPLEX_FUNCTION(expm1, std::abs(z) < 1 ? T(2) * std::exp(z / T(2)) * std::sinh(z / T(2)) : std::exp(z) - T(1))
MG_COMPLEX_FUNCTION(log, std::log(z))
MG_COMPLEX_FUNCTION(log1p, std::abs(z) < 0.5f ? T(2) * std::atanh(z / (z + T(2))) : std::log(z + T(1)))
MG_COMPLEX_FUNCTION(log2, std::log(z) / std::numbers::ln2_v<T>)
MG_COMPLEX_FUNCTION(log10, std::log10(z))
MG_COMPLEX_FUNCTION(sin, std::sin(z))
MG_COMPLEX_FUNCTION(cos, std::cos(z))
MG_COMPLEX_FUNCTION(tan, std::tan(z))
MG_COMPLEX_FUNCTION(asin, std::asin(z))
MG_COMPLEX_FUNCTION(acos, std::acos(z))
MG_COMPLEX_FUNCTION(atan, std::atan(z))
MG_COMPLEX_FUNCTION(sinh, std::sinh(z))
MG_COMPLEX_FUNCTION(cosh, std::cosh(z))
MG_COMPLEX_FUNCTION(tanh, std::tanh(z))
MG_COMPLEX_FUNCTION(sigmoid, T(1) / (T(1) + std::exp(-z)))
#undef MG_COMPLEX_FUNCTION

template <class T>
MG_INLINE T abs(Complex<T> z) {
  return std::hypot(z.real, z.imag);
}

// Small whole powers are products, which are exact where exp(log(base) * exponent) is not.
template <class T>
MG_INLINE Complex<T> pow(Complex<T> base, Complex<T> exponent) {
  if (exponent.imag != 0 || std::fabs(exponent.real) > 8 || exponent.real != std::trunc(exponent.real))
    return plain(std::pow(standard(base), standard(exponent)));
  Complex<T> result{1, 0};
  for (int i = 0; i < std::fabs(exponent.real); ++i) result = result * base;
  return exponent.real < 0 ? 1 / result : result;
}

}  // namespace math
}  // namespace mg
