// The elementwise ops that choose among several primitives by their options.
#include "ops/elementwise/options.h"

#include <cmath>

#include "ops/copies.h"

namespace mg {
namespace {

using OptionalOperand = std::optional<Operand>;

Tensor add_or_subtract(Mode mode, const Operand& a, const Operand& b, Scalar alpha, bool subtracts) {
  const DType dtype = result_type({{a, b}});
  const auto is_bool = [](const Operand& x) { return result_type({&x, 1}) == DType::boolean; };
  check(!subtracts || (!is_bool(a) && !is_bool(b)),
        "Subtraction, the `-` operator, with a bool tensor is not supported. To invert a mask, use `~`.");
  if (alpha.equals(1)) return mode(subtracts ? sub : add, a, b);
  check(is_floating(dtype) || !is_floating(alpha.dtype()), "for ", dtype, " tensors, alpha must not be a float");
  if (dtype == DType::boolean) alpha = alpha.as<bool>();
  if (is_complex(alpha.dtype())) {
    check(is_complex(dtype), "for ", dtype, " tensors, alpha must not be a complex number");
    const auto [real, imag] = alpha.as<Complex<double>>();
    return mode(add_scaled, a, b, subtracts ? Complex<double>{-real, -imag} : Complex<double>{real, imag});
  }
  if (subtracts) alpha = is_floating(alpha.dtype()) ? Scalar(-alpha.as<double>()) : Scalar(-alpha.as<int64_t>());
  return mode(add_scaled, a, b, alpha);
}

Tensor divide(Mode mode, const Operand& a, const Operand& b, const std::optional<std::string>& rounding) {
  if (!rounding) return mode(div, a, b);
  check(rounding == "floor" || rounding == "trunc", "div: rounding_mode must be None, 'trunc' or 'floor', but got '",
        *rounding, "'");
  return mode(rounding == "floor" ? floor_divide : trunc_divide, a, b);
}

Tensor round_to(Mode mode, const Tensor& x, int64_t decimals) {
  if (decimals == 0) return mode(round, x);
  check(is_floating(x.dtype()), "round: decimals needs a floating-point tensor, but got ", x.dtype());
  const double scale = std::pow(10.0, std::abs(double(decimals)));
  const Tensor rounded = decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale;
  return mode.is_in_place ? copy_(x, rounded) : rounded;
}

Tensor clamp_between(Mode mode, const Tensor& x, const OptionalOperand& low, const OptionalOperand& high) {
  check(low || high, "clamp: at least one of 'min' or 'max' must not be None");
  const auto is_tensor = [](const OptionalOperand& bound) { return bound && bound->tensor.defined(); };
  if (!is_tensor(low) && !is_tensor(high))
    return low && high ? mode(clamp, x, *low, *high) : low ? mode(clamp_min, x, *low) : mode(clamp_max, x, *high);
  if (!low || !high) return low ? mode(maximum, x, *low) : mode(minimum, x, *high);
  const Tensor clamped = minimum(maximum(mode.is_in_place ? clone(x) : x, *low), *high);
  if (!mode.is_in_place) return clamped;
  check(category(clamped.dtype()) <= category(x.dtype()), "clamp_: result type ", clamped.dtype(),
        " can't be cast to the desired output type ", x.dtype());
  return copy_(x, clamped);
}

using OptionalNumber = std::optional<double>;

Tensor replace_nonfinite(Mode mode, const Tensor& x, OptionalNumber nan, OptionalNumber high, OptionalNumber low) {
  if (!is_floating(x.dtype())) return mode.is_in_place ? x : clone(x);
  const double largest = traits_of(x.dtype()).largest;
  return mode(nan_to_num, x, nan.value_or(0), high.value_or(largest), low.value_or(-largest));
}

Tensor add_times(Mode mode, const Operand& a, const Operand& b, Scalar alpha) {
  return add_or_subtract(mode, a, b, alpha, false);
}
Tensor at_least(Mode mode, const Tensor& x, const Operand& low) { return clamp_between(mode, x, low, {}); }
Tensor at_most(Mode mode, const Tensor& x, const Operand& high) { return clamp_between(mode, x, {}, high); }

// Declares `name` and `name_`. The second writes to its first operand, which must therefore be a tensor.
template <auto function>
struct BothModes {
  BothModes(const std::string& name, const std::string& parameters, const char* doc)
      : in_place_doc(name + ", in place."),
        plain(with_first<function, Mode{false}>(), {name + parameters, doc, "", is_composed}),
        in_place(with_first<function, Mode{true}>(), {name + "_" + parameters, in_place_doc.c_str(), "", is_composed}) {
    in_place.parameters[0].kind = Parameter::tensor;
  }

  std::string in_place_doc;
  Op plain, in_place;
};

const BothModes<add_times> add_ops{"add", "(input, other, *, alpha=1)", "input + alpha * other."};
const BothModes<subtract> sub_ops{"sub", "(input, other, *, alpha=1)", "input - alpha * other."};
const BothModes<divide> div_ops{"div", "(input, other, *, rounding_mode=None)",
                                "The quotient: exact, or rounded by 'floor' or 'trunc'."};
const BothModes<power> pow_ops{"pow", "(input, exponent)", "Each element to a power."};
const BothModes<round_to> round_ops{"round", "(input, *, decimals=0)",
                                    "Rounds to the nearest value; halves go to even."};
const BothModes<clamp_between> clamp_ops[] = {
    {"clamp", "(input, min=None, max=None)", "Limits each element to a range."},
    {"clip", "(input, min=None, max=None)", "Limits each element to a range."}};
const BothModes<at_least> clamp_min_ops{"clamp_min", "(input, min)", "Raises each element to at least min."};
const BothModes<at_most> clamp_max_ops{"clamp_max", "(input, max)", "Lowers each element to at most max."};
const BothModes<replace_nonfinite> nan_to_num_ops{
    "nan_to_num", "(input, nan=0.0, posinf=None, neginf=None)",
    "Replaces NaN and the infinities, by default with 0 and the dtype's extremes."};

const Op where_op{
    [](const Tensor& condition, const Operand& a, const Operand& b) { return where(condition, a, b); },
    {"where(condition, input, other)", "input where condition holds, else other.", "", is_composed | package_only}};

}  // namespace

Tensor subtract(Mode mode, const Operand& a, const Operand& b, Scalar alpha) {
  return add_or_subtract(mode, a, b, alpha, true);
}

Tensor power(Mode mode, const Operand& base, const Operand& exponent) {
  const DType dtype = result_type({{base, exponent}});
  check(is_floating(dtype) || exponent.tensor.defined() || exponent.number.as<int64_t>() >= 0,
        "Integers to negative integer powers are not allowed.");
  return dtype == DType::boolean ? mode(ge, base, exponent) : mode(pow, base, exponent);  // only 0^1 is 0
}

}  // namespace mg
