#include "ops/recurrent.h"

#include <array>

#include "autograd/backward.h"
#include "autograd/recording.h"
#include "kernels/recurrent.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "ops/views.h"

namespace mg {
namespace {

struct RecurrenceInputs {
  // W_ih input + b_ih, for G gates of H units: [T, B, G H], or [B, T, G H] if `batch_first`, or one step of [B, G H].
  // With `batch_sizes` it is packed: [sum(batch_sizes), G H].
  Tensor gates;
  Tensor hx, cx;  // the initial states, [B, H]; undefined for zeros
  Tensor weight_hh, bias_hh;
  Tensor weight_hr;    // if defined, [P, H]: it projects an LSTM's hidden state to P units
  Tensor batch_sizes;  // how many sequences reach each step, as int64 on the CPU
};

const Op recurrence_op{
    recurrence,
    {"recurrence(gates, hx?, cx?, weight_hh, bias_hh?, weight_hr=None, batch_sizes=None, *, cell, batch_first=False, "
     "reverse=False)",
     "Runs a recurrent cell along sequences, given W_ih input + b_ih. Returns the outputs and the final states.",
     "from the last step to the first: dgates = cell'(g + dh), dh = dgates weight_hh; dweight_hh = sum of dgates^T h",
     package_only, "step_by_step(gates, (hx, cx), weight_hh, bias_hh, batch_sizes, cell, batch_first, reverse)"}};

// What a call does, apart from its tensors.
struct Plan {
  const char* name;
  kernels::Cell cell;
  int gate_count, kept_count;
  bool has_cell_state, adds_terms;

  bool reverse;
  int time_dim;                 // -1 if the steps are packed along the rows
  std::vector<int64_t> counts;  // of sequences at each step
};

template <class Cell>
Plan plan_of(const char* name) {
  return {name, Cell{}, Cell::gate_count, Cell::kept_count, Cell::has_cell_state, Cell::adds_terms};
}

Plan plan_for(const std::string& cell) {
  using namespace kernels::cells;
  for (const Plan& plan : {plan_of<Lstm>("lstm"), plan_of<Gru>("gru"), plan_of<Elman<false>>("rnn_tanh"),
                           plan_of<Elman<true>>("rnn_relu")})
    if (cell == plan.name) return plan;
  fail<ValueError>("recurrence: unknown cell '", cell, "'; expected 'lstm', 'gru', 'rnn_tanh' or 'rnn_relu'");
}

std::vector<int64_t> packed_counts(const char* op, const Tensor& batch_sizes, const Tensor& gates) {
  check(batch_sizes.ndim() == 1 && batch_sizes.dtype() == DType::int64 && batch_sizes.device() == Device::cpu, op,
        ": batch_sizes must be a 1-D int64 tensor on the CPU");
  check(gates.ndim() == 2, op, ": packed data must be 2-D, but has ", gates.ndim(), " dimensions");
  const Tensor sizes = read_on_host(contiguous(batch_sizes), op);
  const std::vector<int64_t> counts(sizes.data<int64_t>(), sizes.data<int64_t>() + sizes.numel());
  int64_t rows = 0;
  for (size_t t = 0; t < counts.size(); ++t) {
    check(counts[t] > 0 && (t == 0 || counts[t] <= counts[t - 1]), op,
          ": batch_sizes must be positive and never rise, but has ", counts[t], " at step ", t);
    rows = checked_add(rows, counts[t]);
  }
  check(rows == gates.size(0), op, ": batch_sizes add up to ", rows, ", but the data has ", gates.size(0), " rows");
  return counts;
}

void find_steps(Plan& plan, const RecurrenceInputs& in, bool batch_first) {
  const Tensor& gates = in.gates;
  check(gates.ndim() == 2 || gates.ndim() == 3, plan.name, ": expected 2-D or 3-D gates, but got ", gates.shape());
  plan.time_dim = gates.ndim() == 2 ? -1 : batch_first;
  if (in.batch_sizes.defined())
    plan.counts = packed_counts(plan.name, in.batch_sizes, gates);
  else if (gates.ndim() == 2)
    plan.counts = {gates.size(0)};
  else
    plan.counts.assign(gates.size(batch_first), gates.size(!batch_first));
  check(!plan.counts.empty(), plan.name, ": the sequence length must be larger than 0");
}

// Checks the shapes, and makes missing states zero.
void complete_inputs(const Plan& plan, RecurrenceInputs& in) {
  const char* op = plan.name;
  check_same_float_type(op, {in.gates, in.hx, in.cx, in.weight_hh, in.bias_hh, in.weight_hr});
  check(plan.has_cell_state || !(in.cx.defined() || in.weight_hr.defined()), op,
        ": only an LSTM has a cell state or a projection");
  const int64_t width = in.gates.size(-1), hidden = width / plan.gate_count, batch = plan.counts[0];
  check(hidden > 0 && width % plan.gate_count == 0, op, ": cannot split ", width, " columns into ", plan.gate_count,
        " gates");
  const int64_t emitted = in.weight_hr.defined() && in.weight_hr.ndim() > 0 ? in.weight_hr.size(0) : hidden;
  const auto expect = [&](const char* name, const Tensor& x, const Shape& shape) {
    if (x.defined()) check(x.shape() == shape, op, ": expected ", name, " of shape ", shape, ", but got ", x.shape());
  };
  expect("weight_hh", in.weight_hh, {width, emitted});
  expect("bias_hh", in.bias_hh, {width});
  expect("weight_hr", in.weight_hr, {emitted, hidden});
  expect("a hidden state", in.hx, {batch, emitted});
  expect("a cell state", in.cx, {batch, hidden});
  if (!in.hx.defined()) in.hx = zeros_as(in.gates, {batch, emitted});
  if (!in.cx.defined() && plan.has_cell_state) in.cx = zeros_as(in.gates, {batch, hidden});
}

struct TensorFunctions {
  static constexpr ElementwiseOp sigmoid = mg::sigmoid, tanh = mg::tanh, relu = mg::relu;
};

// Step by step in ordinary ops, which can be differentiated to any order.
Tensors composed(const Plan& plan, const RecurrenceInputs& in) {
  const bool is_packed = plan.time_dim < 0;
  Tensors steps = is_packed ? split(in.gates, plan.counts, 0) : unbind(in.gates, plan.time_dim);
  const std::vector<int64_t> widths(plan.gate_count, in.gates.size(-1) / plan.gate_count);
  Tensor h = in.hx, c = in.cx;
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[plan.reverse ? steps.size() - 1 - i : i];
    // Sequences that do not reach this step keep their states.
    const int64_t count = step.size(0), idle = h.size(0) - count;
    const auto active = [&](const Tensor& state) {
      return idle && state.defined() ? narrow(state, 0, 0, count) : state;
    };
    const auto merged = [&](const Tensor& part, const Tensor& state) {
      return idle && state.defined() ? cat({part, narrow(state, 0, count, idle)}, 0) : part;
    };
    Tensor new_h = active(h), new_c = active(c);
    const Tensors x = split(step, widths, 1), z = split(linear(new_h, in.weight_hh, in.bias_hh), widths, 1);
    Tensors kept(plan.kept_count);
    std::visit([&]<class Cell>(
                   Cell) { Cell::template forward<TensorFunctions>(x.data(), z.data(), new_h, new_c, kept.data()); },
               plan.cell);
    step = in.weight_hr.defined() ? linear(new_h, in.weight_hr, Tensor()) : new_h;
    h = merged(step, h), c = merged(new_c, c);
  }
  return {is_packed ? cat(steps, 0) : stack(steps, plan.time_dim), h, c};
}

// The backward pass that is itself recorded: runs the composed form again, and differentiates that.
Tensors composed_gradients(const Plan& plan, Tensors inputs, const Tensors& g, const std::vector<bool>& needed) {
  const bool is_recorded = grad_enabled;
  const GradMode recording(true);
  // Fresh views are the targets, because one input may itself depend on another.
  BackwardOptions options{.retain_graph = true, .create_graph = is_recorded, .accumulate = false};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!needed[i]) continue;
    inputs[i] = is_recorded ? view(inputs[i], inputs[i].shape()) : inputs[i].alias();
    set_requires_grad(inputs[i], true);
    options.targets.push_back(inputs[i]);
  }
  const Tensors results = composed(plan, {inputs[0], inputs[1], inputs[2], inputs[3], inputs[4]});
  Tensors roots, root_gradients;
  for (size_t i = 0; i < g.size(); ++i)
    if (g[i].defined() && requires_grad(results[i])) roots.push_back(results[i]), root_gradients.push_back(g[i]);

  BackwardPass pass(roots, root_gradients, std::move(options));
  while (!pass.is_done()) pass.step();
  Tensors gradients(needed.size());
  for (size_t i = 0, target = 0; i < inputs.size(); ++i)
    if (needed[i]) gradients[i] = pass.target_gradients()[target++];
  return gradients;
}

kernels::Sequences sequences_of(const Plan& plan) {
  const bool is_batch_major = plan.time_dim == 1;
  kernels::Sequences sequences{.row_step = is_batch_major ? std::ssize(plan.counts) : 1};
  int64_t row = 0;
  for (const int64_t count : plan.counts) {
    sequences.steps.push_back({row, count});
    row += is_batch_major ? 1 : count;
  }
  if (plan.reverse) std::ranges::reverse(sequences.steps);
  return sequences;
}

// A state for a kernel to update in place: a contiguous copy of `start`, or zeros.
Tensor running_state(const Tensor& start, const Tensor& like, const Shape& shape) {
  const Tensor state = empty_as(like, shape);
  start.defined() ? copy_elements(state, start) : fill_elements(state, 0);
  return state;
}

Tensors fused_gradients(const Plan& plan, const Shape& gates_shape, const Tensor& weight, const Tensor& previous,
                        const Tensor& kept, const Tensors& g, const std::vector<bool>& needed) {
  const Shape state_shape{plan.counts[0], weight.size(1)}, shape{previous.size(0), weight.size(0)};
  const Tensor dh = running_state(g[1], weight, state_shape);
  const Tensor dc = plan.has_cell_state ? running_state(g[2], weight, state_shape) : Tensor();
  const Tensor dx = empty_as(weight, shape), dz = plan.adds_terms ? dx : empty_as(weight, shape);
  kernels::launch(weight.device(), kernels::RecurrenceBackward{plan.cell, sequences_of(plan), contiguous(weight), kept,
                                                               contiguous(g[0]), dh, dc, dx, dz});
  Tensors gradients{view(dx, gates_shape), dh, dc};
  gradients.resize(needed.size());
  if (needed[3]) gradients[3] = mm(transpose(dz, 0, 1), previous);
  if (needed[4]) gradients[4] = sum(dz, {0});
  return gradients;
}

Tensors fused(const Plan& plan, const RecurrenceInputs& in) {
  const Tensors inputs{in.gates, in.hx, in.cx, in.weight_hh, in.bias_hh, in.weight_hr, in.batch_sizes};
  const Shape shape = in.gates.shape();
  const int64_t hidden = in.hx.size(1), rows = shape.product(0, shape.size() - 1);
  Tensors results{empty_as(in.gates, shape.with(shape.size() - 1, hidden))};
  for (const Tensor& start : {in.hx, in.cx})
    if (start.defined()) results.push_back(running_state(start, start, start.shape()));
  Tensor previous, kept;
  if (needs_recording(inputs))
    previous = empty_as(in.gates, {rows, hidden}), kept = empty_as(in.gates, {rows, plan.kept_count * hidden});
  {
    const GradMode off_the_tape(false);
    kernels::launch(in.gates.device(),
                    kernels::Recurrence{plan.cell, sequences_of(plan), contiguous(in.gates), contiguous(in.weight_hh),
                                        contiguous(in.bias_hh), results[1], plan.has_cell_state ? results[2] : Tensor(),
                                        results[0], previous, kept});
  }

  if (Recording entry{recurrence_op, inputs, results, plan.name, plan.time_dim == 1, plan.reverse}) {
    std::array<Saved, 5> saved;
    for (size_t i = 0; i < saved.size(); ++i) saved[i] = entry.save(inputs[i]);
    entry.joint_rule([plan, shape, saved, previous = entry.save(previous), kept = entry.save(kept)](
                         const Tensors& g, const std::vector<bool>& needed) {
      if (rules_must_compose()) return composed_gradients(plan, Tensors(saved.begin(), saved.end()), g, needed);
      return fused_gradients(plan, shape, saved[3], previous, kept, g, needed);
    });
  }
  results.resize(3);
  return results;
}

}  // namespace

Tensors recurrence(const Tensor& gates, const Tensor& hx, const Tensor& cx, const Tensor& weight_hh,
                   const Tensor& bias_hh, const Tensor& weight_hr, const Tensor& batch_sizes, const std::string& cell,
                   bool batch_first, bool reverse) {
  const bool opens = any_interceptor(&Interceptor::opens_fused_ops);
  if (interceptor && !opens)
    return recurrence_op.intercept<Tensors>(gates, hx, cx, weight_hh, bias_hh, weight_hr, batch_sizes, cell,
                                            batch_first, reverse);
  RecurrenceInputs inputs{gates, hx, cx, weight_hh, bias_hh, weight_hr, batch_sizes};
  Plan plan = plan_for(cell);
  plan.reverse = reverse;
  find_steps(plan, inputs, batch_first);
  complete_inputs(plan, inputs);
  const bool fuses =
      !opens && !inputs.weight_hr.defined() && kernels::has_kernel<kernels::Recurrence>(inputs.gates.device());
  return fuses ? fused(plan, inputs) : composed(plan, inputs);
}

}  // namespace mg
