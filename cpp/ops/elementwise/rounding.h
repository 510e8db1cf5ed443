// Rounding, and division that rounds.
#pragma once

#include "kernels/division.h"
#include "ops/creation.h"
#include "ops/elementwise/definition.h"

namespace mg::elementwise {

// A staircase: flat wherever it has a derivative.
template <int arity, Domain domain = not_bool>
struct Step : Nary<arity, domain> {
  static constexpr auto formula = "da = 0: a step function is flat";
  static Tensor grad_a(const Tensor& g) { return zeros_as(g, g.shape()); }
  static Tensor grad_b(const Tensor& g) { return zeros_as(g, g.shape()); }
};

struct Floor : Step<1> {
  MG_INLINE static auto forward(auto a) { return math::floor(a); }
};

struct Ceil : Step<1> {
  MG_INLINE static auto forward(auto a) { return -math::floor(-a); }
};

struct Trunc : Step<1> {
  MG_INLINE static auto forward(auto a) { return math::trunc(a); }
};

// Halves go to the even neighbour.
struct Round : Step<1> {
  MG_INLINE static auto forward(auto a) { return math::round(a); }
};

struct Sign : Step<1, any_type> {
  MG_INLINE static auto forward(auto a) {
    const decltype(a) zero{};
    return a > zero ? zero + 1 : a < zero ? zero - 1 : zero;
  }
};

struct FloorDivide : Step<2> {
  static constexpr bool second_is_divisor = true;
  MG_INLINE static auto forward(auto a, auto b) { return math::floor_divide(a, b); }
};

struct TruncDivide : Step<2> {
  static constexpr bool second_is_divisor = true;
  MG_INLINE static auto forward(auto a, auto b) { return math::trunc_divide(a, b); }
};

struct Remainder : Binary<not_bool> {
  static constexpr auto formula = "da = g, db = -g * floor(a / b)";
  static constexpr bool second_is_divisor = true;
  MG_INLINE static auto forward(auto a, auto b) { return math::remainder(a, b); }
  static Tensor grad_a(const Tensor& g) { return g; }
  static Tensor grad_b(const Tensor& g, Input<0> a, Input<1> b) { return -g * floor_divide(a, b); }
};

}  // namespace mg::elementwise
