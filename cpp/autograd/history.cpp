#include "autograd/history.h"

#include "autograd/grad_mode.h"
#include "autograd/gradient_ops.h"

namespace mg {
namespace {

// From here on, `x` does not count as a view.
void stop_viewing(const Tensor& x) { x.history().base = nullptr, x.history().is_unlinked_view = false; }

}  // namespace

void refresh_view(const Tensor& view) {
  History& history = view.history();
  const Entry* base_entry = history.base->history.entry.get();
  if (!base_entry || base_entry->sequence == history.base_sequence) return;
  const Tensor base = base_of(view);
  if (!base.defined()) return;
  history.base_sequence = base_entry->sequence;
  const GradMode recording(true);
  set_edge(view, edge_of(view_again(base, view)));
}

const std::shared_ptr<Entry>& entry_of_batched(const Tensor& x) { return entry_of(x.unbatched()); }
bool batched_requires_grad(const Tensor& x) { return requires_grad(x.unbatched()); }

void set_requires_grad(const Tensor& x, bool value) {
  if (x.is_batched()) return set_requires_grad(x.unbatched(), value);
  if (entry_of(x)) {
    return check(value,
                 "you can only change requires_grad flags of leaf variables. Use detach() to get a tensor that "
                 "does not require grad.");
  }
  check(!value || is_floating(x.dtype()),
        "only Tensors of floating point dtype can require gradients, but this one is ", x.dtype());
  x.history().is_trainable_leaf = value;
  if (value) stop_viewing(x);  // it starts a history of its own
}

Edge edge_of(const Tensor& x) {
  if (!requires_grad(x)) return {};
  if (x.is_batched()) return edge_of(x.unbatched());
  History& history = x.history();
  if (history.entry) return {history.entry, history.output};
  std::shared_ptr<Entry> accumulator = history.accumulator.lock();
  if (!accumulator) {
    history.accumulator = accumulator = new_entry("accumulate_grad", "x.grad += g");
    accumulator->outputs.emplace_back(x);
    accumulator->leaf = x;
  }
  return {std::move(accumulator)};
}

void set_edge(const Tensor& x, Edge edge) {
  History& history = x.history();
  if (history.entry) {
    std::weak_ptr<TensorImpl>& retaining = history.entry->outputs[history.output].retains_grad;
    if (retaining.lock() == x.impl()) {
      retaining.reset();
      if (edge.entry) edge.entry->outputs[edge.output].retains_grad = x.impl();
    }
  }
  history.is_trainable_leaf = false;
  history.output = edge.output;
  history.entry = std::move(edge.entry);
}

void link_view(const Tensor& view, const Tensor& x) {
  view.history().is_unlinked_view = x.history().is_unlinked_view || (!grad_enabled && requires_grad(x));
  if (!grad_enabled) return;
  const Tensor base = base_of(x);
  History& history = view.history();
  history.base = base.defined() ? base.impl() : x.impl();
  history.base_sequence = history.base->history.entry ? history.base->history.entry->sequence : 0;
}

Tensor base_of(const Tensor& x) {
  const std::shared_ptr<TensorImpl>& base = x.history().base;
  return base && base->storage == x.impl()->storage ? Tensor(base) : Tensor();  // `.data = ...` can part them
}

void set_grad(const Tensor& x, const Tensor& grad) {
  if (grad.defined()) {
    check(!grad.is(x), "a tensor cannot be its own grad");
    check(signature_of(x).fits(grad), "cannot assign a ", grad.dtype(), " gradient of shape ", grad.shape(), " on ",
          grad.device(), " to a ", x.dtype(), " tensor of shape ", x.shape(), " on ", x.device());
  }
  x.history().grad = grad.impl();
}

void retain_grad(const Tensor& x) {
  if (x.is_batched()) return retain_grad(x.unbatched());
  check(requires_grad(x), "can't retain_grad on a tensor that has requires_grad=False");
  if (const auto& entry = entry_of(x)) entry->outputs[x.history().output].retains_grad = x.impl();
}

void add_hook(const Tensor& x, std::shared_ptr<GradientHook> hook) {
  check(requires_grad(x), "cannot register a hook on a tensor that doesn't require gradient");
  History& history = x.history();
  auto& hooks = history.entry ? history.entry->outputs[history.output].hooks : history.leaf_hooks;
  std::erase_if(hooks, [](const auto& other) { return other->is_removed; });
  hooks.push_back(std::move(hook));
}

Tensor stand_in_for(const Tensor& x) {
  std::shared_ptr<TensorImpl>& stand_in = x.history().stand_in;
  if (!stand_in) stand_in = x.alias().impl();
  return Tensor(stand_in);
}

void set_data(const Tensor& x, const Tensor& data) {
  const bool looks_the_same = signature_of(x).fits(data);
  check(is_floating(data.dtype()) || !requires_grad(x),
        "data set to a tensor that requires gradients must be floating "
        "point, but got ",
        data.dtype());
  check(looks_the_same || !entry_of(x), "the data of a tensor that ", entry_of(x) ? entry_of(x)->op : "",
        " made cannot change its shape, dtype or device; detach it first");
  if (!looks_the_same) x.history().accumulator.reset();
  if (const auto stand_in = std::exchange(x.history().stand_in, {}); stand_in.use_count() > 1) {
    if (looks_the_same && (data.is_contiguous() || !stand_in->is_contiguous)) {
      stand_in->history.version_shift += x.storage().version - data.storage().version;
      stand_in->take_data_of(*data.impl());
      x.history().stand_in = stand_in;
    } else {  // Rules rely on the form of what they saved, so they raise.
      ++stand_in->history.version_shift;
      x.storage().last_writer = "an assignment to .data of another shape, dtype or layout";
    }
  }
  stop_viewing(x);
  x.impl()->take_data_of(*data.impl());
}

void forget_history(const Tensor& x) {
  if (x.is_batched()) return forget_history(x.unbatched());
  stop_viewing(x);
  set_edge(x, {});
}

}  // namespace mg
