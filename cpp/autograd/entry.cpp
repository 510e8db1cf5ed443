#include "autograd/entry.h"

#include <utility>

#include "autograd/gradient_ops.h"
#include "autograd/history.h"
#include "autograd/observer.h"
#include "seam/interceptor.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

// Deleting an entry drops its inputs' entries, and theirs. Queueing those keeps a long tape from overflowing the stack.
void delete_without_recursion(Entry* entry) {
  thread_local constinit struct {
    Entry* first;
    bool is_being_emptied;
  } queue{};
  entry->next_to_delete = std::exchange(queue.first, entry);
  if (std::exchange(queue.is_being_emptied, true)) return;
  while (queue.first) delete std::exchange(queue.first, queue.first->next_to_delete);
  queue.is_being_emptied = false;
}

std::string at_line(const std::string& source) { return source.empty() ? "" : " at " + source; }

// Drops the gradients that are not needed, and gives each of the others its input's shape and dtype.
void fit_to_inputs(const Entry& entry, Tensors& gradients, const std::vector<bool>& needed) {
  check(gradients.size() == entry.inputs.size(), "the backward of ", entry.op,
        " returned an incorrect number of gradients (expected ", entry.inputs.size(), ", got ", gradients.size(), ")");
  for (size_t i = 0; i < gradients.size(); ++i) {
    Tensor& gradient = gradients[i];
    if (!needed[i]) gradient = {};
    if (!gradient.defined()) continue;
    const Edge& edge = entry.inputs[i].edge;
    const Signature& wanted = edge.entry->outputs[edge.output].signature;
    if (wanted.fits(gradient)) continue;
    check(broadcasts_to(wanted.shape, gradient.shape()), "the backward of ", entry.op,
          " returned an invalid gradient at index ", i, ": got shape ", gradient.shape(),
          ", but expected one compatible with ", wanted.shape);
    gradient = fit_gradient(std::move(gradient), wanted);
  }
}

// Kernels trust a gradient's shape, but a hook that saw it on its way here may have resized it since.
void check_not_resized(const Entry& entry, const Tensors& g) {
  for (size_t i = 0; i < g.size(); ++i)
    if (const Signature& wanted = entry.outputs[i].signature; g[i].defined() && !wanted.fits(g[i]))
      fail("the ", wanted.dtype, " gradient of shape ", wanted.shape, " that was waiting for ", entry.op,
           " has been changed in place into a ", g[i].dtype(), " one of shape ", g[i].shape(), " on ", g[i].device());
}

int64_t version_of(const Tensor& x) { return x.storage().version + x.history().version_shift; }

void check_not_overwritten(const Entry& entry, const SavedTensor& kept) {
  const Storage& storage = kept.value.storage();
  if (version_of(kept.value) == kept.version) return;
  fail("one of the variables needed for gradient computation has been modified by an inplace operation: a ",
       kept.value.dtype(), " tensor of shape ", kept.value.shape(), ", saved by ", entry.op, at_line(entry.source),
       ", was overwritten by ", storage.last_writer, at_line(storage.last_writer_source),
       ". Write to a clone, or use the op that is not in place.");
}

// A checkpoint runs again as it first did, whether or not the gradients are batched. `reload` is a copy, since the call
// may release the original.
Tensor reloaded(std::function<Tensor()> reload) {
  const InterceptorScope unbatched(interceptor && interceptor->is_transform ? interceptor->below : interceptor);
  return reload();
}

}  // namespace

std::shared_ptr<Entry> new_entry(const char* op, const char* formula) {
  static uint64_t last_sequence = 0;
  std::shared_ptr<Entry> entry(new Entry, delete_without_recursion, Recycler<Entry>());
  entry->op = op;
  entry->formula = formula;
  entry->sequence = ++last_sequence;
  return entry;
}

Tensors Entry::differentiate(const Tensors& g, const std::vector<bool>& needed) {
  check_not_resized(*this, g);
  // Whoever will look at `g` afterwards takes a share in it, so that no rule finds it spare.
  const Tensors shown = watcher || observer || !rule_hooks.empty() ? g : Tensors();
  Tensors gradients = joint_rule ? joint_rule(g, needed) : Tensors(inputs.size());
  for (size_t i = 0; i < inputs.size() && !joint_rule; ++i) {
    if (!needed[i]) continue;
    check<NotImplementedError>(bool(inputs[i].rule), op, " has no derivative with respect to its argument ", i);
    gradients[i] = inputs[i].rule(g[0]);
  }
  fit_to_inputs(*this, gradients, needed);
  for (size_t i = 0; i < rule_hooks.size(); ++i) {
    gradients = RuleHook(rule_hooks[i])(gradients, g);  // a copy, since hooks may add hooks
    fit_to_inputs(*this, gradients, needed);
  }
  return gradients;
}

int Entry::save(const Tensor& x, bool follows_data) {
  SavedTensor kept;
  if (entry_of(x).get() == this) {
    kept.own_output = x.history().output;
  } else {
    kept.origin = edge_of(x);
  }
  kept.value = follows_data && kept.own_output < 0 && !saving_hook ? stand_in_for(x) : x.alias();
  kept.version = version_of(kept.value);
  if (saving_hook) [[unlikely]]
    kept.reload = (*saving_hook)(std::exchange(kept.value, {}));
  else
    saved_bytes += x.bytes();
  if (saved.empty()) saved.reserve(2);
  saved.push_back(std::move(kept));
  if (watcher) [[unlikely]]
    watcher->saved(*this);
  return int(saved.size()) - 1;
}

Tensor Entry::unpack(int slot, bool with_history) {
  check(!has_released_saved, "Trying to backward through the graph a second time: the tensors that ", op,
        " saved were freed by the first pass. Pass retain_graph=True to that pass to keep them.");
  const SavedTensor& kept = saved[slot];
  const Edge edge = !with_history          ? Edge{}
                    : kept.own_output >= 0 ? Edge{shared_from_this(), kept.own_output}
                                           : kept.origin;
  if (!kept.reload) check_not_overwritten(*this, kept);
  const Tensor value = kept.reload ? reloaded(kept.reload) : kept.value;
  if (!with_history) return value;

  if (edge.entry && edge.entry->leaf.defined() && same_elements(edge.entry->leaf, value)) return edge.entry->leaf;
  const Tensor x = value.alias();
  set_edge(x, edge);
  return x;
}

void Entry::release_saved() {
  if (saved.empty()) return;
  has_released_saved = true;
  // Moved out first: freeing borrowed memory can run Python code, which must find this entry in order.
  const auto released = std::move(saved);
}

}  // namespace mg
