// Walks all that a kernel holds apart from its operands' addresses, so that two launches can be compared.
//
// A plain struct is taken apart by a structured binding, and needs no code. Any other type gives a `fields` method.
#pragma once

#include <variant>

#include "kernels/operands.h"
#include "tensor/draw.h"

namespace mg::kernels {

struct FieldVisitor {
  virtual ~FieldVisitor() = default;
  virtual void bytes(const void* data, size_t count) = 0;
  virtual void draw(Draw& draw) = 0;
  virtual void may_raise() = 0;  // the kernel checks its operands' values

  void operator()(auto&... fields) { (one(fields), ...); }

 private:
  void plain(const auto& value) { bytes(&value, sizeof value); }

  template <class T>
  void one(T& x) {
    if constexpr (requires { x.fields(*this); }) {
      x.fields(*this);
    } else if constexpr (std::is_same_v<T, Draw>) {
      draw(x);
    } else if constexpr (std::is_same_v<T, Address>) {
      plain(bool(x.storage));
    } else if constexpr (std::is_same_v<T, Tensor>) {
      plain(x.defined());
      if (x.defined()) plain(x.dtype()), one(x.shape()), one(x.strides());
    } else if constexpr (std::is_same_v<T, Scalar>) {
      alignas(8) char value[16] = {};
      const bool is_huge = x.dtype() == DType::int64 && x.template as<double>() >= 0x1p63;
      x.store(value, is_huge ? DType::float64 : x.dtype());
      plain(x.dtype()), plain(value);
    } else if constexpr (requires { x.valueless_by_exception(); }) {
      plain(x.index());
      std::visit([this](auto& held) { one(held); }, x);
    } else if constexpr (requires { x.has_value(); }) {
      plain(x.has_value());
      if (x) one(*x);
    } else if constexpr (requires { std::size(x); }) {
      plain(size_t(std::size(x)));
      for (auto& item : x) one(item);
    } else if constexpr (std::is_scalar_v<T>) {
      plain(x);
    } else if constexpr (!std::is_empty_v<T>) {
      members(x);
    }
  }

  // A struct has as many members as the longest list of braces that initialises it.
  template <class T>
  void members(T& x) {
    // clang-format off
#define MG_IF_FITS(braces, ...) if constexpr (requires { T braces; }) { auto& [__VA_ARGS__] = x; (*this)(__VA_ARGS__); } else
#define MG_LIST(...) {__VA_ARGS__}
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}), a, b, c, d, e, f, g, h, i, j, k, l)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}), a, b, c, d, e, f, g, h, i, j, k)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}, {}, {}, {}, {}, {}), a, b, c, d, e, f, g, h, i, j)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}, {}, {}, {}, {}), a, b, c, d, e, f, g, h, i)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}, {}, {}, {}), a, b, c, d, e, f, g, h)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}, {}, {}), a, b, c, d, e, f, g)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}, {}), a, b, c, d, e, f)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}, {}), a, b, c, d, e)
    MG_IF_FITS(MG_LIST({}, {}, {}, {}), a, b, c, d)
    MG_IF_FITS(MG_LIST({}, {}, {}), a, b, c)
    MG_IF_FITS(MG_LIST({}, {}), a, b)
    { auto& [a] = x; one(a); }
#undef MG_LIST
#undef MG_IF_FITS
    // clang-format on
  }
};

}  // namespace mg::kernels
