#include "ops/optimizers.h"

#include "autograd/grad_mode.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/in_place.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

constexpr const char* op = "optimizer.step";

void check_matches(const char* role, const Tensor& x, const Tensor& parameter) {
  if (x.shape() == parameter.shape() && x.dtype() == parameter.dtype() && x.device() == parameter.device()) return;
  fail(op, ": a parameter is ", parameter.dtype(), " ", parameter.shape(), " on ", parameter.device(), ", but its ",
       role, " is ", x.dtype(), " ", x.shape(), " on ", x.device());
}

void check_state(const ParameterState& state) {
  const Tensor &parameter = state.parameter, &gradient = state.gradient;
  check(is_floating(parameter.dtype()), op, ": parameters must be floating point, but one is ", parameter.dtype());
  check(gradient.defined(), op, ": a parameter has no gradient");
  check_matches("gradient", gradient, parameter);
  check_writable(op, parameter);
  for (const Tensor& moment : state.moments) {
    if (!moment.defined()) continue;
    check_matches("optimizer state", moment, parameter);
    check_writable(op, moment);
  }
  if (const Tensor& count = state.step_count; count.defined()) {
    check(count.numel() == 1 && count.device() == Device::cpu, op, ": a step count must be one number on the CPU");
    check_writable(op, count);
  }
}

// Whether one launch can take them all: they are on one device, and none is listed twice or tied to another.
bool are_independent(std::span<const ParameterState> states) {
  std::vector<std::pair<uintptr_t, uintptr_t>> ranges;
  ranges.reserve(states.size());
  for (const ParameterState& state : states) {
    const Tensor& p = state.parameter;
    if (p.device() != states[0].parameter.device()) return false;
    const auto begin = uintptr_t(p.data());
    ranges.emplace_back(begin, begin + (p.is_contiguous() ? p.numel() : extent(p.layout())) * item_size(p.dtype()));
  }
  std::ranges::sort(ranges);
  return std::ranges::adjacent_find(ranges, [](auto a, auto b) { return a.second > b.first; }) == ranges.end();
}

// The kernel walks plain arrays, so a tensor in another layout than its parameter's is worked on in a copy.
class Staging {
 public:
  kernels::OptimizerArrays arrays_of(const ParameterState& state) {
    const Tensor& p = state.parameter;
    const Shape strides = p.is_contiguous() || is_dense(p) ? p.strides() : contiguous_strides(p.shape());
    const DType dtype = computed_in(p.dtype());
    const auto stage = [&](const Tensor& x, bool is_written) {
      if (!x.defined() || (x.strides() == strides && x.dtype() == dtype)) return x;
      const Tensor copy = empty_strided(x.shape(), strides, dtype, x.device());
      copy_elements(copy, x);
      copies_.emplace_back(copy, is_written ? x : Tensor());
      return copy;
    };
    const int64_t count = p.numel() << is_complex(dtype);  // as in PyTorch, each part is a parameter of its own
    kernels::OptimizerArrays arrays{real_type(dtype), count, stage(p, true), stage(state.gradient, false)};
    for (int m = 0; m < kernels::max_moments; ++m) arrays.moments[m] = stage(state.moments[m], true);
    return arrays;
  }

  void write_back() const {
    for (const auto& [copy, original] : copies_)
      if (original.defined()) copy_elements(original, copy);
  }

 private:
  std::vector<std::pair<Tensor, Tensor>> copies_;
};

void launch_together(const kernels::Objective& objective, const kernels::OptimizerRule& rule,
                     std::span<const ParameterState> states) {
  Staging staging;
  std::vector<kernels::OptimizerArrays> arrays;
  arrays.reserve(states.size());
  for (const ParameterState& state : states) arrays.push_back(staging.arrays_of(state));
  kernels::launch(states[0].parameter.device(), kernels::OptimizerStep{objective, rule, std::move(arrays)});
  staging.write_back();
}

void count_writes(const ParameterState& state) {
  count_write(op, state.parameter);
  for (const Tensor& moment : state.moments)
    if (moment.defined()) count_write(op, moment);
  if (state.step_count.defined()) count_write(op, state.step_count);
}

}  // namespace

void optimizer_step(const kernels::Objective& objective, const kernels::OptimizerRule& rule,
                    std::span<const ParameterState> states) {
  if (states.empty()) return;
  const GradMode off_the_tape(false);
  for (const ParameterState& state : states) check_state(state);
  if (are_independent(states))
    launch_together(objective, rule, states);
  else
    for (const ParameterState& state : states) launch_together(objective, rule, {&state, 1});
  kernels::CountSteps counting;
  for (const ParameterState& state : states) {
    count_writes(state);
    if (state.step_count.defined()) counting.counts.push_back(state.step_count);
  }
  if (!counting.counts.empty()) kernels::launch(Device::cpu, counting);
}

}  // namespace mg
