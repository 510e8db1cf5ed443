// The vocabulary in which an elementwise op is defined:
//
//   struct Mul : Binary<any_type> {
//     static constexpr auto formula = "da = g * b, db = g * a";
//     MG_INLINE static auto forward(auto a, auto b) { return a * b; }
//     static Tensor grad_a(const Tensor& g, Input<1> b) { return g * b; }
//     static Tensor grad_b(const Tensor& g, Input<0> a) { return g * a; }
//   };
//
// `forward` is one body for scalars and SIMD vectors. A rule is written in tensor ops, and its parameters declare what
// the tape saves for it: nothing more, and only if that gradient is needed. In formulas, a, b and c are the operands,
// y is the result and g is the result's gradient.
#pragma once

#include "kernels/math.h"
#include "ops/elementwise.h"

namespace mg::elementwise {

// The dtypes that an op computes in.
enum Domain {
  any_type,
  not_bool,
  not_float,
  to_float,  // integers are promoted to the default float type
  only_complex,
};

// For a real dtype. complex.h lists the ops that take the others.
constexpr bool computes_in(Domain domain, DType dtype) {
  if (domain == only_complex) return false;
  if (domain == not_bool) return dtype != DType::boolean;
  return domain == any_type || is_floating(dtype) == (domain == to_float);
}

template <int operand_count, Domain types>
struct Nary {
  static constexpr int arity = operand_count;
  static constexpr Domain domain = types;
  static constexpr bool gives_bool = false;
  static constexpr bool first_is_condition = false;  // a bool operand that takes no part in promotion
  static constexpr bool second_is_divisor = false;   // an integer zero there is an error
};

template <Domain domain>
using Unary = Nary<1, domain>;
template <Domain domain>
using Binary = Nary<2, domain>;

// An op whose result is not floating point, and so has no derivative.
template <int arity, Domain domain = any_type>
struct Discrete : Nary<arity, domain> {
  static constexpr auto formula = "no derivative";
  static constexpr bool gives_bool = domain == any_type;
};

template <int position>
struct Input : Tensor {
  static constexpr int slot = position;
};

inline constexpr int output_slot = 4;  // after the most operands that an op can have
using Output = Input<output_slot>;

}  // namespace mg::elementwise
