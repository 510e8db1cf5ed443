// Elementwise ops: the forms that choose among several by their options, and the operators.
#include <cmath>

#include "ops/copies.h"
#include "ops/elementwise.h"
#include "python/binder.h"

namespace mg::python {
namespace {

using OptionalOperand = std::optional<Operand>;

// Runs an op out of place or in place, so that one function can serve both `add` and `add_`.
struct Mode {
  bool is_in_place;
  Tensor operator()(ElementwiseOp op, const auto&... operands) const {
    const Operand all[] = {operands...};
    return is_in_place ? op.apply_in_place(all) : op.apply(all);
  }
};

// Binds `name` and `name_`. An in-place op writes to its first operand, which must therefore be a tensor.
template <class First, class... Rest>
void bind_pair(Binder& bind, const std::string& name, const std::string& parameters, const char* doc, auto op) {
  const Callable plain = [op](const First& first, const Rest&... rest) { return op(Mode{false}, first, rest...); };
  const Callable in_place = [op](const Tensor& self, const Rest&... rest) { return op(Mode{true}, self, rest...); };
  const std::string signature = "(" + parameters + ")", in_place_doc = name + ", in place.";
  bind.op(name + signature, doc, plain);
  bind.method(name + "_" + signature, in_place_doc.c_str(), in_place);
  bind.package_op(name + "_" + signature, in_place_doc.c_str(), in_place);
}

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

Tensor power(Mode mode, const Operand& base, const Operand& exponent) {
  const DType dtype = result_type({{base, exponent}});
  check(is_floating(dtype) || exponent.tensor.defined() || exponent.number.as<int64_t>() >= 0,
        "Integers to negative integer powers are not allowed.");
  return dtype == DType::boolean ? mode(ge, base, exponent) : mode(pow, base, exponent);  // only 0^1 is 0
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

using BinaryFunction = std::function<Tensor(Mode, const Operand&, const Operand&)>;

// `__add__`, `__radd__` and `__iadd__`.
void bind_operator(Binder& bind, const std::string& name, BinaryFunction op) {
  bind.method("__" + name + "__(self, other)", "",
              [op](const Tensor& a, const Operand& b) { return op({false}, a, b); });
  bind.method("__r" + name + "__(self, other)", "",
              [op](const Tensor& b, const Operand& a) { return op({false}, a, b); });
  bind.method("__i" + name + "__(self, other)", "",
              [op](const Tensor& a, const Operand& b) { return op({true}, a, b); });
}

const Family with_options([](Binder& bind) {
  for (const bool subtracts : {false, true}) {
    bind_pair<Operand, Operand, Scalar>(bind, subtracts ? "sub" : "add", "input, other, *, alpha=1",
                                        subtracts ? "input - alpha * other." : "input + alpha * other.",
                                        [=](Mode mode, const Operand& a, const Operand& b, Scalar alpha) {
                                          return add_or_subtract(mode, a, b, alpha, subtracts);
                                        });
  }
  bind_pair<Operand, Operand, std::optional<std::string>>(bind, "div", "input, other, *, rounding_mode=None",
                                                          "The quotient: exact, or rounded by 'floor' or 'trunc'.",
                                                          divide);
  bind_pair<Operand, Operand>(bind, "pow", "input, exponent", "Each element to a power.", power);
  bind_pair<Tensor, int64_t>(bind, "round", "input, *, decimals=0", "Rounds to the nearest value; halves go to even.",
                             round_to);
  for (const char* name : {"clamp", "clip"})
    bind_pair<Tensor, OptionalOperand, OptionalOperand>(bind, name, "input, min=None, max=None",
                                                        "Limits each element to a range.", clamp_between);
  bind_pair<Tensor, Operand>(
      bind, "clamp_min", "input, min", "Raises each element to at least min.",
      [](Mode mode, const Tensor& x, const Operand& low) { return clamp_between(mode, x, low, {}); });
  bind_pair<Tensor, Operand>(
      bind, "clamp_max", "input, max", "Lowers each element to at most max.",
      [](Mode mode, const Tensor& x, const Operand& high) { return clamp_between(mode, x, {}, high); });
  bind_pair<Tensor, OptionalNumber, OptionalNumber, OptionalNumber>(
      bind, "nan_to_num", "input, nan=0.0, posinf=None, neginf=None",
      "Replaces NaN and the infinities, by default with 0 and the dtype's extremes.", replace_nonfinite);
  bind.package_op("where(condition, input, other)", "input where condition holds, else other.",
                  [](const Tensor& condition, const Operand& a, const Operand& b) { return where(condition, a, b); });
  bind.function("result_type(operands)", "The dtype in which tensors and numbers meet.",
                [](const std::vector<Operand>& operands) { return result_type(operands); });
});

const Family operators([](Binder& bind) {
  using Named = std::initializer_list<std::pair<std::string, ElementwiseOp>>;
  for (const auto& [name, op] : Named{{"add", add},
                                      {"mul", mul},
                                      {"truediv", div},
                                      {"floordiv", floor_divide},
                                      {"mod", remainder},
                                      {"and", bitwise_and},
                                      {"or", bitwise_or},
                                      {"xor", bitwise_xor}})
    bind_operator(bind, name, [op = op](Mode mode, const Operand& a, const Operand& b) { return mode(op, a, b); });
  bind_operator(bind, "sub",
                [](Mode mode, const Operand& a, const Operand& b) { return add_or_subtract(mode, a, b, 1, true); });
  bind_operator(bind, "pow", power);
  for (const auto& [name, op] : Named{{"eq", eq}, {"ne", ne}, {"lt", lt}, {"le", le}, {"gt", gt}, {"ge", ge}})
    bind.method("__" + name + "__(self, other)", "",
                [op = op](const Tensor& a, const Comparand& b) { return op(a, b.operand); });
  for (const auto& [name, op] : Named{{"neg", neg}, {"abs", abs}, {"invert", bitwise_not}})
    bind.method("__" + name + "__(self)", "", [op = op](const Tensor& a) { return op(a); });
  bind.method("__pos__(self)", "", [](const Tensor& a) { return a; });
});

}  // namespace
}  // namespace mg::python
