#include "transforms/vmap.h"

#include <bit>

#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/in_place.h"
#include "ops/indexing.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

Tensor viewed_by(const Tensor& x) {
  const auto& carried = x.impl()->carried;
  return carried && carried->viewing ? carried->viewing->arguments[0].as<Tensor>() : Tensor();
}

// Samples that are folded into a batch, groups or channels must be told apart again, and a scan must have a line.
bool needs_a_sample(const Op& op) {
  const batch::Policy policy = batch::policy_in(op.declaration.traits);
  return policy == batch::convolution || policy == batch::pooling || policy == batch::channel_norm ||
         (policy == batch::dims && !op.has(is_view));
}

Tensor stack_samples(const Op& op, const Tensors& samples) {
  for (const Tensor& x : samples)
    check<NotImplementedError>(
        x.shape() == samples[0].shape(), "vmap: ", op.name, " gives shape ", samples[0].shape(), " for one sample and ",
        x.shape(), " for another. Use where() in place of a mask's elements, or pass chunk_size=1 to loop.");
  return stack(samples, 0);
}

}  // namespace

Tensor move_dim(const Tensor& x, int from, int to) {
  if (from == to) return x;
  Shape order;
  for (int d = 0; d < x.ndim(); ++d)
    if (d != from) order.push_back(d);
  order.insert(to, from);
  return permute(x, order);
}

bool Vmap::batches_any(const Value& value) const {
  bool found = false;
  for_each_tensor(value, [&](const Tensor& x) { found |= batches(x); });
  return found;
}

Tensor Vmap::wrap(const Tensor& physical) const {
  Layout layout = physical.layout();
  layout.shape.erase(0);
  layout.strides.erase(0);
  const Tensor x(make_recycled<TensorImpl>(physical.impl()->storage, layout, physical.dtype()));
  x.impl()->physical = physical.impl();
  x.impl()->epoch = physical.impl()->epoch;
  x.impl()->is_contiguous |= physical.numel() == 0;
  carried_by(x).batched_by = level;
  return x;
}

Tensor Vmap::physical(const Tensor& x) const {
  if (batches(x)) return Tensor(x.impl()->physical);
  Shape shape = x.shape();
  shape.insert(0, size);
  return expand(x, shape);
}

Value Vmap::call(const Op& op, Arguments arguments) {
  const bool is_random_call = op.has(is_random), differs = is_random_call && randomness == Randomness::different;
  check(!is_random_call || randomness != Randomness::error, "vmap: ", op.name,
        " draws random numbers; pass randomness='same' or 'different'");
  if (!differs && std::ranges::none_of(arguments, [&](const Value& value) { return batches_any(value); })) {
    const Value result = op.dispatch(arguments);
    if (op.has(is_view)) note_views(op, arguments, result);
    return result;
  }
  const bool writes = op.is_in_place();
  if (writes) make_batched(op, arguments[0].as<Tensor>());
  const bool has_policy = (!is_random_call || differs) && (size > 0 || !needs_a_sample(op));
  std::optional<Value> result = has_policy ? call_by_policy(*this, op, arguments) : std::nullopt;
  if (!result) result = size > 0 ? loop(op, arguments) : call_on_no_samples(op, arguments);
  return writes ? arguments[0] : *std::move(result);
}

// A sample that is made up shows the results' shapes, and is then cut off.
Value Vmap::call_on_no_samples(const Op& op, Arguments arguments) const {
  Vmap one(new_level(), 1, randomness);
  one.below = interceptor;
  SmallVector<Value> changed;
  for (const Value& value : arguments)
    changed.push_back(map_tensors(value, [&](const Tensor& x) {
      if (!batches(x)) return x;
      const Tensor filler = full(physical(x).shape().with(0, 1), is_floating(x.dtype()) ? 1 : 0, x.dtype(), x.device());
      return one.wrap(cat(Tensors{physical(x), filler}, 0));
    }));
  return map_tensors(one.call(op, changed), [&](const Tensor& y) { return wrap(narrow(one.physical(y), 0, 0, 0)); });
}

Value Vmap::loop(const Op& op, Arguments arguments) const {
  // One entry then gathers the gradients of all of a tensor's samples.
  std::vector<Tensors> unbound;
  for (const Tensor& x : tensors_in(arguments))
    if (batches(x)) unbound.push_back(unbind(physical(x), 0));

  std::vector<Tensors> columns;
  Value last;
  for (int64_t i = 0; i < size; ++i) {
    SmallVector<Value> sample;
    auto next = unbound.begin();
    for (const Value& value : arguments) {
      sample.push_back(map_tensors(value, [&](const Tensor& x) { return batches(x) ? (*next++)[i] : x; }));
      if (const Draw* draw = value.get_if<Draw>(); draw && randomness == Randomness::different)
        sample.back() = Draw{std::rotl(draw->seed * 0x9e3779b97f4a7c15, 31) + i, draw->number};
    }
    last = op.dispatch(sample);
    const Tensors results = op.is_in_place() ? Tensors() : tensors_in({&last, 1});
    columns.resize(results.size());
    for (size_t j = 0; j < results.size(); ++j) columns[j].push_back(results[j]);
  }
  if (op.is_in_place()) return {};
  auto column = columns.begin();
  return map_tensors(last, [&](const Tensor&) { return wrap(stack_samples(op, *column++)); });
}

// ---- Writing a batch into a tensor that is not one yet, as in `out = zeros(3); out[0] = x` ----

void Vmap::note_views(const Op& op, Arguments arguments, const Value& result) const {
  const Tensor x = arguments[0].as<Tensor>();
  if (x.impl()->epoch < epoch_) return;
  size_t position = 0;
  for_each_tensor(result, [&](const Tensor& view) {
    if (!view.is(x) && shares_memory(view, x) && !carried_by(view).viewing) {
      carried_by(view).viewing = {&op, {arguments.begin(), arguments.end()}, position, grad_enabled};
      auto& views = carried_by(x).views;
      if (views.size() == views.capacity()) std::erase_if(views, [](const auto& other) { return other.expired(); });
      views.push_back(view.impl());
    }
    ++position;
  });
}

void Vmap::make_batched(const Op& op, const Tensor& x) {
  if (batches(x)) return;
  check(x.impl()->epoch >= epoch_, "vmap: ", op.name,
        " would write each sample's values in place into one tensor from outside the function. Map over that tensor "
        "too, or use the op that is not in place.",
        op.name == "batch_norm" ? " For a model, call eval() or func.replace_all_batch_norm_modules_(model)." : "");
  check_writable(op.name.c_str(), x.unbatched());
  // A sampler overwrites it all. A copy of what was there, often fresh memory, would differ from one call to the next.
  if (op.has(is_random) && !viewed_by(x).defined() && x.is_contiguous() && !requires_grad(x))
    return become(x, wrap(empty(physical(x).shape(), x.dtype(), x.device())));
  Tensor root = x;
  while (viewed_by(root).defined()) root = viewed_by(root);

  // The copy keeps the order in memory, so that whatever could be viewed before still can.
  const Shape order = memory_order(root.strides());
  Shape back = Shape::filled(root.ndim() + 1, 0);
  for (int d = 0; d < root.ndim(); ++d) back[order[d] + 1] = d + 1;
  const GradMode mode(entry_of(root) != nullptr || !requires_grad(root));
  const Tensor copy =
      clone(root.is_contiguous() ? physical(root) : permute(contiguous(physical(permute(root, order))), back));
  if (requires_grad(root) && !entry_of(root)) set_requires_grad(copy, true);
  become(root, wrap(copy));
}

void Vmap::become(const Tensor& x, const Tensor& batched) {
  x.impl()->take_data_of(*batched.impl());
  x.impl()->physical = batched.impl()->physical;
  Carried& carried = carried_by(x);
  carried.batched_by = level;
  carried.viewing.reset();
  for (const auto& weak : std::exchange(carried.views, {})) {
    const Tensor view(weak.lock());
    if (!view.defined() || !carried_by(view).viewing) continue;
    const Carried::Viewing how = *carried_by(view).viewing;
    const GradMode mode(how.was_recorded);
    const Value again = call(*how.op, how.arguments);
    become(view, tensors_in({&again, 1})[how.result]);
  }
}

// ---- Gradients ----

// Nothing that is shared can depend on a batch, so the batched tensors and the shared ones take a pass each.
Tensors Vmap::pull_back(PullBack request) {
  PullBack batched{.batch_dims = request.batch_dims,
                   .retain_graph = request.retain_graph,
                   .create_graph = request.create_graph,
                   .finds_tangents = request.finds_tangents},
      shared = batched;
  for (size_t i = 0; i < request.roots.size(); ++i) {
    const Tensor &root = request.roots[i], &g = request.gradients[i];
    batches(root) ? batched.add(physical(root), move_dim(physical(g), 0, request.batch_dims)) : shared.add(root, g);
  }
  for (const Tensor& x : request.targets)
    batches(x) ? batched.targets.push_back(physical(x)) : shared.targets.push_back(x);
  check(shared.targets.empty() || !depends_on(batched.roots, shared.targets),
        "vmap: autograd.grad would sum the samples' gradients for a tensor that they share. Use func.grad, which "
        "gives each sample its own.");

  const bool has_batched_gradients = batches_any(shared.gradients);
  if (has_batched_gradients) {
    for (Tensor& g : shared.gradients) g = physical(g);
    ++shared.batch_dims;
  }
  const Tensors of_batched = mg::pull_back(std::move(batched)), of_shared = mg::pull_back(std::move(shared));
  Tensors found;
  auto next_batched = of_batched.begin(), next_shared = of_shared.begin();
  for (const Tensor& x : request.targets) {
    const Tensor& g = batches(x) ? *next_batched++ : *next_shared++;
    if (g.defined() && batches(x))
      found.push_back(wrap(move_dim(g, request.batch_dims, 0)));
    else
      found.push_back(g.defined() && has_batched_gradients ? wrap(g) : g);
  }
  return found;
}

Tensors Vmap::variables(Tensors values, Tensors peers, bool for_each_sample) {
  if (!for_each_sample && !batches_any(values) && !batches_any(peers))
    return mg::variables(std::move(values), std::move(peers), false);
  for (Tensor& x : values) x = physical(x);
  for (Tensor& x : peers)
    if (batches(x)) x = physical(x);
  values = mg::variables(std::move(values), std::move(peers), for_each_sample);
  for (Tensor& x : values) x = wrap(x);
  return values;
}

Tensor Vmap::untaped(const Tensor& x) { return batches(x) ? wrap(mg::untaped(physical(x))) : mg::untaped(x); }

}  // namespace mg
