#include "transforms/forward_mode.h"

#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise/tangent.h"
#include "ops/indexing.h"
#include "ops/views.h"

namespace mg {
namespace {

Tensor sum_of(const Tensor& a, const Tensor& b) { return !a.defined() ? b : !b.defined() ? a : a + b; }

bool is_elementwise(const Op& op) {
  return op.has(is_pointwise) && &op == &ElementwiseOp{ElementwiseOp::Index(op.number)}.declaration(op.is_in_place());
}

SmallVector<Operand> operands_in(Arguments arguments) {
  SmallVector<Operand> operands;
  for (const Value& value : arguments) operands.push_back(value.as<Operand>());
  return operands;
}

}  // namespace

// ---- Ops ----

Value ForwardMode::call(const Op& op, Arguments arguments) {
  if (op.has(is_view)) return view_of(op, arguments);
  bool has_tangent = false, has_complex = false;
  for (const Value& value : arguments) {
    for_each_tensor(value, [&](const Tensor& x) {
      has_tangent |= tangent_of(x).defined();
      has_complex |= is_complex(x.dtype());
    });
  }
  if (!has_tangent) return op.dispatch(arguments);
  if (op.is_in_place()) return write(op, arguments);
  if (op.has(is_linear)) return linear(op, arguments);
  if (op.has(is_bilinear)) return bilinear(op, arguments);
  if (op.name == "embedding") return lookup(op, arguments);
  if (is_elementwise(op) && !has_complex) return pointwise(op, arguments);
  return transposed_rule(op, arguments);
}

// Integers are indices, which stay as they are, unless they are the op's data.
Value ForwardMode::tangents_or_zeros(const Value& value, bool is_data) const {
  return map_tensors(value, [&](const Tensor& x) {
    const Tensor tangent = tangent_of(x);
    return tangent.defined() ? tangent : is_data || is_floating(x.dtype()) ? zeros_like(x) : x;
  });
}

Value ForwardMode::linear(const Op& op, Arguments arguments) const {
  const Value result = op.dispatch(arguments);
  const Tensors results = tensors_in({&result, 1});
  if (results.empty() || !is_floating(results[0].dtype())) return result;
  SmallVector<Value> changed;
  for (const Value& value : arguments) changed.push_back(tangents_or_zeros(value, changed.empty()));
  if (op.name == "view_as_complex") changed[0] = clone(contiguous(changed[0].as<Tensor>()));  // into whole pairs
  const Value tangents =
      op.name == "view" ? reshape(changed[0].as<Tensor>(), results[0].shape()) : op.dispatch(changed);
  auto y = results.begin();
  for_each_tensor(tangents, [&](const Tensor& tangent) {
    if (op.has(is_view) && shares_memory(*y, arguments[0].as<Tensor>()))
      record_of(*y++).value = tangent;  // a view, even of one that is lent
    else
      with_tangent(*y++, tangent);
  });
  return result;
}

Value ForwardMode::view_of(const Op& op, Arguments arguments) const {
  const Tensor x = arguments[0].as<Tensor>();
  if (!op.has(is_linear)) {  // as `detach`, whose result is a root of its own
    const Value result = op.dispatch(arguments);
    for_each_tensor(result, [&](const Tensor& y) {
      if (!y.is(x) && is_older(y)) record_of(y);
    });
    return result;
  }
  const bool has_tangent = tangent_of(x).defined(), reads_memory = op.name == "as_strided";
  const Value result = has_tangent && !reads_memory ? linear(op, arguments) : op.dispatch(arguments);
  const Tensor root = root_of(x);
  for_each_tensor(result, [&](const Tensor& y) {
    if (!is_floating(y.dtype()) || y.is(x) || !shares_memory(y, x)) return;
    Carried::Tangent& record = record_of(y);
    record.root = root;
    record.writes = reads_memory ? -1 : find(root) ? find(root)->writes : 0;  // -1 has it look at the root's
  });
  return result;
}

// op(a, b) + bias
Value ForwardMode::bilinear(const Op& op, Arguments arguments) const {
  const Tensor y = op.dispatch(arguments).as<Tensor>();
  size_t first = 0;  // the factors follow any indices
  while (!is_floating(arguments[first].as<Tensor>().dtype())) ++first;
  const bool takes_bias = arguments.size() > 2 && op.parameters[2].name == "bias";
  Tensor bias = takes_bias ? tangent_of(arguments[2].as<Tensor>()) : Tensor(), total;
  for (const size_t i : {first, first + 1}) {
    const bool is_last_chance = i > first && bias.defined();
    if (!tangent_of(arguments[i].as<Tensor>()).defined() && !is_last_chance) continue;
    SmallVector<Value> changed(arguments.begin(), arguments.end());
    changed[i] = tangents_or_zeros(arguments[i], true);
    if (takes_bias) changed[2] = std::exchange(bias, {});
    total = sum_of(total, op.dispatch(changed).as<Tensor>());
  }
  return with_tangent(y, total);
}

// Linear in its weight. The rule could not stand in, since it leaves out the padding's row.
Value ForwardMode::lookup(const Op& op, Arguments arguments) const {
  const Tensor y = op.dispatch(arguments).as<Tensor>();
  SmallVector<Value> changed(arguments.begin(), arguments.end());
  changed[1] = tangent_of(arguments[1].as<Tensor>());
  return with_tangent(y, op.dispatch(changed).as<Tensor>());
}

// The Jacobian is diagonal, and so its own transpose.
Value ForwardMode::pointwise(const Op& op, Arguments arguments) const {
  const Tensor y = op.dispatch(arguments).as<Tensor>();
  if (!is_floating(y.dtype())) return y;
  const SmallVector<Operand> operands = operands_in(arguments);
  Tensor total;
  for (size_t i = 0; i < operands.size(); ++i)
    if (const Tensor tangent = to(tangent_of(operands[i].tensor), y.dtype()); tangent.defined())
      total = sum_of(total, apply_elementwise_rule(op.number, i, tangent, operands, y));
  return with_tangent(y, total);
}

Value ForwardMode::transposed_rule(const Op& op, Arguments arguments) const {
  const Tensors all = tensors_in(arguments);
  Tensors inputs, tangents;
  for (const Tensor& x : all) {
    if (!tangent_of(x).defined()) continue;
    inputs.push_back(x);
    tangents.push_back(tangent_of(x));
  }
  const bool records_result = grad_enabled && is_on_tape(all),
             records_tangent = records_result || (grad_enabled && is_on_tape(tangents));

  const GradMode recording(true);
  inputs = mg::variables(inputs, all, false);
  SmallVector<Value> changed;
  auto next = inputs.begin();
  for (const Value& value : arguments)
    changed.push_back(map_tensors(value, [&](const Tensor& x) { return tangent_of(x).defined() ? *next++ : x; }));
  const Value result = op.dispatch(changed);
  const Tensors found = push_forward(tensors_in({&result, 1}), inputs, tangents, records_tangent);
  retire(inputs);
  auto tangent = found.begin();
  return map_tensors(result,
                     [&](const Tensor& y) { return with_tangent(records_result ? y : mg::untaped(y), *tangent++); });
}

Tensors push_forward(const Tensors& results, const Tensors& inputs, const Tensors& tangents, bool create_graph) {
  Tensors recorded, seeds;
  std::ranges::copy_if(results, std::back_inserter(recorded), requires_grad);
  for (const Tensor& y : recorded) seeds.push_back(expand(zeros_as(y, {}), y.shape()));
  seeds = variables(seeds, recorded, false);
  const Tensors gradients = pull_back({.roots = recorded, .gradients = seeds, .targets = inputs, .create_graph = true});
  PullBack transposed{.targets = seeds, .create_graph = create_graph};
  for (size_t i = 0; i < inputs.size(); ++i) transposed.add(gradients[i], tangents[i]);
  const Tensors found = pull_back(std::move(transposed));
  retire(seeds);
  Tensors all;
  for (auto next = found.begin(); const Tensor& y : results) all.push_back(requires_grad(y) ? *next++ : Tensor());
  return all;
}

Value ForwardMode::write(const Op& op, Arguments arguments) {
  const Tensor self = arguments[0].as<Tensor>();
  if (op.has(is_pointwise)) {
    const InterceptorScope again(this);
    SmallVector<Operand> operands = operands_in(arguments);
    for (Operand& x : operands)
      if (grad_enabled && x.tensor.defined() && shares_memory(x.tensor, self))
        x.tensor = clone(x.tensor);  // rules may save it
    const Tensor y = is_elementwise(op) ? ElementwiseOp{ElementwiseOp::Index(op.number)}.apply(operands)
                                        : masked_fill(operands[0].tensor, operands[1].tensor, operands[2]);
    check(category(y.dtype()) <= category(self.dtype()), op.name, ": result type ", y.dtype(),
          " can't be cast to the desired output type ", self.dtype());
    return copy_(self, y);
  }

  Tensor tangent;
  if (op.name == "copy_") {
    tangent = tangent_of(arguments[1].as<Tensor>());
  } else if (op.has(is_linear)) {
    SmallVector<Value> changed;
    for (const Value& value : arguments) changed.push_back(tangents_or_zeros(value, false));
    changed[0] = tangent = clone(changed[0].as<Tensor>());
    op.dispatch(changed);
  } else {
    check<NotImplementedError>(op.has(is_random) || op.name == "fill_", op.name, " has no forward-mode derivative");
  }
  prepare_write(self);
  op.dispatch(arguments);
  overwrite_tangent(self, tangent);
  return self;
}

// ---- Gradients ----

// The tape holds the tangents too. With y' = J x' and a gradient g whose tangent is g', the tangent of the pulled-back
// gradient J^T g is the gradient of g' . y + g . y'.
Tensors ForwardMode::pull_back(PullBack request) {
  PullBack second{.targets = request.targets,
                  .batch_dims = request.batch_dims,
                  .create_graph = request.create_graph,
                  .finds_tangents = true};
  for (size_t i = 0; i < request.roots.size(); ++i) second.add(tangent_of(request.roots[i]), request.gradients[i]);
  check<NotImplementedError>(second.roots.empty() || !depends_on(recorded_directions_, request.targets),
                             "forward mode: a tangent that was passed in depends on a tensor that autograd.grad "
                             "differentiates; detach the tangent, or use func.grad");
  for (size_t i = 0; i < request.roots.size(); ++i) second.add(request.roots[i], tangent_of(request.gradients[i]));
  request.finds_tangents |= !second.roots.empty();  // The second pass may not come by each hook of the first.
  PullBack correction = second;
  Tensors tangents = mg::pull_back(std::move(second)), found = mg::pull_back(request);

  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].defined()) continue;
    // A rule that reads its result makes x' a function of x, a path that the formula above does not have.
    const Tensor &x = request.targets[i], direction = tangent_of(x);
    if (tangents[i].defined() && requires_grad(direction) && depends_on({direction}, {x})) {
      correction.roots = {direction}, correction.gradients = {found[i]}, correction.targets = {x};
      if (const Tensor excess = mg::pull_back(correction)[0]; excess.defined()) tangents[i] = tangents[i] - excess;
    }
    found[i] = with_tangent(view(found[i], found[i].shape()), tangents[i]);  // a view, since rules pass tensors on
  }
  return found;
}

Tensors ForwardMode::variables(Tensors values, Tensors peers, bool for_each_sample) {
  for (const Tensor& x : peers) for_each_sample |= tangent_of(x).defined();  // which may be batched
  const Tensors fresh = mg::variables(values, std::move(peers), for_each_sample);
  for (size_t i = 0; i < fresh.size(); ++i) {
    if (!older_roots_.empty()) record_of(fresh[i]);
    with_tangent(fresh[i], tangent_of(values[i]));
  }
  return fresh;
}

Tensor ForwardMode::untaped(const Tensor& x) {
  const Tensor tangent = tangent_of(x), y = mg::untaped(x);
  if (!older_roots_.empty()) record_of(y);
  return with_tangent(y, tangent.defined() ? mg::untaped(tangent) : tangent);
}

}  // namespace mg
