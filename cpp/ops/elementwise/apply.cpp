// What all elementwise ops share: promotion, broadcasting, launching and recording.
#include <array>
#include <bit>

#include "autograd/recording.h"
#include "kernels/elementwise.h"
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise/definitions.h"
#include "ops/elementwise/tangent.h"
#include "ops/in_place.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

using namespace elementwise;
using kernels::max_operands;
using Operands = std::span<const Operand>;

// What an entry has saved: bit i of `kept` stands for operand i, and the last for the result. It is small enough for a
// Rule to hold without allocating.
struct SavedSlots {
  Entry* entry;
  unsigned kept;

  // complex.h says why a rule reads conjugates.
  Tensor operator[](int slot) const {
    Tensor x = Saved(entry, std::popcount(kept & ((1u << slot) - 1)));
    return is_complex(x.dtype()) ? conjugate(x) : x;
  }
};

// A rule with its parameter list turned into data: bit i of `reads` says that it takes slot i.
struct Derivative {
  Rule (*bind)(SavedSlots saved) = nullptr;
  unsigned reads = 0;
  Tensor (*apply)(const Tensor& g, const Tensor* slots) = nullptr;
};

template <auto rule, class... Parameters>
constexpr Derivative derivative_from(Tensor (*)(const Tensor&, Parameters...)) {
  return {[]([[maybe_unused]] SavedSlots saved) -> Rule {
            return [=](const Tensor& g) { return rule(g, Parameters{saved[Parameters::slot]}...); };
          },
          (0u | ... | (1u << Parameters::slot)),
          [](const Tensor& g, [[maybe_unused]] const Tensor* slots) {
            return rule(g, Parameters{slots[Parameters::slot]}...);
          }};
}

struct Description {
  const char *name, *in_place_name;
  Domain domain;
  bool gives_bool, first_is_condition, second_is_divisor;
  Derivative derivatives[max_operands] = {};
};

template <class D>
constexpr Description describe(const char* name, const char* in_place_name) {
  Description op{name, in_place_name, D::domain, D::gives_bool, D::first_is_condition, D::second_is_divisor};
  if constexpr (requires { D::grad_a; }) op.derivatives[0] = derivative_from<D::grad_a>(D::grad_a);
  if constexpr (requires { D::grad_b; }) op.derivatives[1] = derivative_from<D::grad_b>(D::grad_b);
  if constexpr (requires { D::grad_c; }) op.derivatives[2] = derivative_from<D::grad_c>(D::grad_c);
  return op;
}

constexpr Description ops[] = {
#define X(Definition, name, ...) describe<Definition>(#name, #name "_"),
    MG_ELEMENTWISE_OPS(X)
#undef X
};

template <bool is_in_place>
Value run_declared(const Op& op, Arguments arguments) {
  const auto operand = [&](size_t i) { return i < arguments.size() ? arguments[i].as<Operand>() : Operand(0); };
  const Operand all[] = {operand(0), operand(1), operand(2), operand(3)};
  const ElementwiseOp applied{ElementwiseOp::Index(op.number)};
  return is_in_place ? applied.apply_in_place({all, arguments.size()}) : applied.apply({all, arguments.size()});
}

// An op's two forms, `name` and `name_`.
struct Forms {
  enum Exposure : unsigned { method = 0, function = package_only, none = rules_only };

  Forms(int index, int arity, const char* formula, Exposure exposure, std::string parameters, const char* doc,
        const char* twin = "")
      : plain({ops[index].name + ("(" + parameters + ")"), doc, formula, is_pointwise | unsigned(exposure), twin},
              run_declared<false>, kinds(arity, arity == 2), {Parameter::tensor}, index),
        in_place({ops[index].in_place_name + ("(" + parameters + ")"), doc, formula, is_pointwise | unsigned(exposure),
                  twin},
                 run_declared<true>, kinds(arity, false), {Parameter::tensor}, index) {}

  static std::vector<ParameterType> kinds(int arity, bool may_start_with_a_number) {
    std::vector<ParameterType> parameters(arity, {Parameter::operand});
    if (!may_start_with_a_number) parameters[0].kind = Parameter::tensor;
    return parameters;
  }

  Op plain, in_place;
};

const Forms declarations[] = {
#define X(Definition, name, exposure, ...) \
  {ElementwiseOp::Definition, Definition::arity, Definition::formula, Forms::exposure, __VA_ARGS__},
    MG_ELEMENTWISE_OPS(X)
#undef X
};

[[gnu::noinline]] Tensor intercepted(const Op& op, Operands operands) {
  Value values[max_operands];
  std::copy(operands.begin(), operands.end(), values);
  return op.dispatch({values, operands.size()}).as<Tensor>();
}

// One call of an op, validated.
class Call {
 public:
  Call(int index, Operands operands) : index_(index), op_(ops[index]), operands_(operands) {
    dtype_ = result_type(operands.subspan(op_.first_is_condition));
    if (op_.domain == to_float && !is_floating(dtype_)) dtype_ = default_dtype;
    if (index == ElementwiseOp::Square && dtype_ == DType::boolean) dtype_ = DType::int64;  // as for x ** 2
    check(is_complex(dtype_) ? takes_complex(index) : computes_in(op_.domain, dtype_), op_.name,
          " is not supported for ", dtype_, " tensors");
    check<NotImplementedError>(index != ElementwiseOp::Nextafter || !is_16_bit_float(dtype_),
                               "nextafter is not supported for ", dtype_, " tensors");
    if (op_.first_is_condition) {
      const DType condition = result_type(operands.first(1));
      check(is_mask_type(condition), op_.name, ": the condition must be a bool tensor, but it is ", condition);
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const Tensor& x = tensors_[i] = operands[i].tensor;
      if (x.defined() && x.shape() != shape_) shape_ = broadcast_shapes(op_.name, shape_, x.shape());
      if (x.defined() && x.device() != Device::cpu) device_ = x.device();
    }
    // A 0-d tensor on the CPU is as good as a number.
    for (const Tensor& x : inputs())
      if (device_ != Device::cpu && x.defined() && x.ndim() > 0) check_on_device(x);

    // The kernel compares in a wider type, so it cannot round the operands to theirs.
    if (op_.gives_bool && computed_in(dtype_) != dtype_) [[unlikely]]
      for (size_t i = 0; i < operands.size(); ++i) tensors_[i] = as_tensor(i);

    if (op_.second_is_divisor && !is_floating(dtype_)) {
      const Tensor divisor = as_tensor(1);
      const auto refuse_zero = [name = op_.name](const Tensors& has_zero) {
        check(!item(has_zero[0]).as<bool>(), "ZeroDivisionError: integer ", name, " by zero");
      };
      if (divisor.numel()) kernels::call_on_host({"check divisors", refuse_zero}, {amax(eq(divisor, 0))});
    }
  }

  Tensor into_new_tensor() {
    const Tensor out = new_result();
    launch(out);
    if (is_floating(out.dtype()) && needs_recording(inputs())) record(declarations[index_].plain, out);
    return out;
  }

  Tensor into_first_operand() {
    const Tensor self = tensors_[0];
    check(self.shape() == shape_, op_.in_place_name, ": output with shape ", self.shape(),
          " doesn't match the broadcast shape ", shape_);
    check(category(result_dtype()) <= category(self.dtype()), op_.in_place_name, ": result type ", result_dtype(),
          " can't be cast to the desired output type ", self.dtype());
    check_on_device(self);
    check_writable(op_.in_place_name, self, inputs());

    // Keep aside whatever the write would spoil, for the kernel or for a rule.
    const bool is_recorded = is_floating(self.dtype()) && needs_recording(inputs());
    const unsigned reads = is_recorded ? slots_to_save() : 0;
    for (size_t i = 0; i < operands_.size(); ++i) {
      Tensor& x = tensors_[i];
      if (x.defined() && (reads >> i & 1 || !same_elements(x, self))) x = unaliased(x, self);
    }

    launch(self);
    const Tensor result = mark_written(op_.in_place_name, self);
    if (is_recorded && op_.gives_bool) return copy_(self, clone(result));  // a comparison's result has no gradient
    if (is_recorded) {
      record(declarations[index_].in_place, result);
      continue_history(self, result);
    }
    return self;
  }

  Tensor apply_rule(size_t input, const Tensor& g, const Tensor& out) const {
    const Derivative& rule = op_.derivatives[input];
    check<NotImplementedError>(rule.apply, op_.name, " has no derivative with respect to its argument ", input);
    Tensor slots[output_slot + 1];
    for (int slot = 0; slot <= output_slot; ++slot)
      if (rule.reads >> slot & 1) slots[slot] = slot == output_slot ? out : as_tensor(slot);
    return rule.apply(g, slots);
  }

 private:
  TensorList inputs() const { return {tensors_.data(), operands_.size()}; }
  DType result_dtype() const { return op_.gives_bool ? DType::boolean : dtype_; }
  DType operand_dtype(size_t i) const { return i == 0 && op_.first_is_condition ? DType::boolean : dtype_; }

  // As in PyTorch, 16-bit arithmetic takes a number at the precision of float32, and a comparison does not.
  DType number_dtype(size_t i) const {
    return is_16_bit_float(dtype_) && !op_.gives_bool ? computed_in(operand_dtype(i)) : operand_dtype(i);
  }

  void check_on_device(const Tensor& x) const {
    check(x.device() == device_, op_.name, ": expected all tensors to be on the same device, but found ", device_,
          " and ", x.device());
  }

  Tensor as_tensor(size_t i) const {
    const Tensor& x = tensors_[i];
    if (!x.defined()) return full({}, operands_[i].number, number_dtype(i), Device::cpu);
    return x.dtype() == operand_dtype(i) ? x : to(x, x.ndim() > 0 ? operand_dtype(i) : number_dtype(i));
  }

  // As in PyTorch, the result of a transposed input is transposed too, so that both are walked in memory order.
  Tensor new_result() const {
    for (const Tensor& x : inputs()) {
      if (!x.defined() || x.shape() != shape_) continue;
      if (x.is_contiguous()) break;
      if (is_dense(x)) return empty_strided(shape_, x.strides(), result_dtype(), device_);
    }
    return empty(shape_, result_dtype(), device_);
  }

  // The CPU's loops would use one element from each cache line of an operand that lies across the result.
  static Tensor aligned_with(const Tensor& out, const Tensor& x) {
    const bool lies_across = x.numel() >= 4096 && x.shape() == out.shape() && out.is_contiguous() &&
                             x.stride(-1) >= 16 && x.size(-1) >= 16 && x.device() == Device::cpu;
    if (!lies_across) return x;
    const Tensor copy = empty_as(x, x.shape());
    copy_elements(copy, x);
    return copy;
  }

  void launch(const Tensor& out) const {
    // The common case needs no strides: every operand is one flat run or one value.
    const auto is_plain = [&](const Tensor& x) {
      return !x.defined() || x.numel() == 1 || (x.is_contiguous() && x.numel() == out.numel());
    };
    const bool is_flat = out.is_contiguous() && std::all_of(tensors_.begin(), tensors_.end(), is_plain);
    const auto see = [&](const Tensor& x, kernels::Strided& seen) {
      seen.storage = x.impl()->storage, seen.data = x.data(), seen.dtype = x.dtype(), seen.device = x.device();
      if (is_flat)
        seen.strides.push_back(x.numel() != 1);
      else
        seen.strides = broadcast_strides(x.shape(), x.strides(), shape_);
    };

    // x ** 2 is common enough to deserve the quicker loop.
    const bool squares = index_ == ElementwiseOp::Pow && !tensors_[1].defined() && operands_[1].number.equals(2);
    kernels::Map map;
    map.op = squares ? ElementwiseOp::Square : index_, map.dtype = computed_in(dtype_);
    map.input_count = squares ? 1 : int(operands_.size());
    is_flat ? map.shape.push_back(out.numel()) : void(map.shape = shape_);
    see(out, map.out);
    for (int i = 0; i < map.input_count; ++i) {
      if (tensors_[i].defined())
        see(is_flat ? tensors_[i] : aligned_with(out, tensors_[i]), map.sources[i]);
      else
        map.sources[i].repeat(operands_[i].number, number_dtype(i), map.shape.size());
    }
    is_complex(dtype_) ? kernels::launch(out.device(), kernels::ComplexMap{map}) : kernels::launch(out.device(), map);
  }

  unsigned slots_to_save() const {
    unsigned reads = 0;
    for (size_t i = 0; i < operands_.size(); ++i)
      if (requires_grad(tensors_[i])) reads |= op_.derivatives[i].reads;
    return reads;
  }

  void record(const Op& declared, const Tensor& out) {
    const unsigned reads = slots_to_save();
    for (size_t i = 0; i < operands_.size(); ++i)
      if (reads >> i & 1 || (observer && !tensors_[i].defined())) tensors_[i] = as_tensor(i);

    Recording entry{declared, inputs(), out};
    for (int slot = 0; slot <= output_slot; ++slot)
      if (reads >> slot & 1) entry.save(slot == output_slot ? out : tensors_[slot]);
    for (int i = 0; i < int(operands_.size()); ++i)
      if (const auto bind = op_.derivatives[i].bind; bind && entry.needs(i))
        entry.rule(i, bind({entry.entry().get(), reads}));
  }

  const int index_;
  const Description& op_;
  const Operands operands_;
  std::array<Tensor, max_operands> tensors_;  // undefined for a number
  Shape shape_;
  Device device_ = Device::cpu;
  DType dtype_;  // that the op computes in
};

}  // namespace

// Tensors with dimensions outrank 0-d tensors, which outrank numbers. A lower rank counts only if its category is
// higher.
DType result_type(Operands operands) {
  DType by_rank[3] = {DType::boolean, DType::boolean, DType::boolean};
  for (const Operand& operand : operands) {
    const Tensor& x = operand.tensor;
    DType& dtype = by_rank[!x.defined() ? 2 : x.ndim() == 0];
    dtype = promote(dtype, x.defined() ? x.dtype() : operand.number.natural_dtype());
  }
  DType result = by_rank[0];
  for (DType dtype : by_rank)
    if (category(dtype) > category(result))
      result = is_complex(dtype) && is_floating(result) ? complex_type(result) : dtype;
  return result;
}

Tensor apply_elementwise_rule(int index, size_t input, const Tensor& g, Operands operands, const Tensor& result) {
  return Call(index, operands).apply_rule(input, g, result);
}

const Op& ElementwiseOp::declaration(bool is_in_place) const {
  return is_in_place ? declarations[index].in_place : declarations[index].plain;
}

Tensor ElementwiseOp::apply(Operands operands) const {
  if (index == Abs && operands[0].tensor.defined() && is_complex(operands[0].tensor.dtype())) [[unlikely]] {
    const Tensors parts = unbind(view_as_real(operands[0].tensor), -1);
    return modulus(parts[0], parts[1]);
  }
  return interceptor ? intercepted(declaration(), operands) : Call(index, operands).into_new_tensor();
}

Tensor ElementwiseOp::apply_in_place(Operands operands) const {
  return interceptor ? intercepted(declaration(true), operands) : Call(index, operands).into_first_operand();
}

}  // namespace mg
