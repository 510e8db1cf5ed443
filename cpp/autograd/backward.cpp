#include "autograd/backward.h"

#include "autograd/grad_mode.h"
#include "autograd/gradient_ops.h"
#include "autograd/history.h"

namespace mg {

// An observer sees a batch of gradients as one tensor, with a leading dimension.
static void report(Observer& watcher, BackwardStep step, const BackwardPass& pass) {
  for (Tensors* gradients : {&step.grad_outputs, &step.grad_inputs})
    for (Tensor& g : *gradients) g = g.unbatched();
  watcher.after_step(step, pass);
}

// Every use of an entry's results is newer than the entry, so when its turn comes its gradient is complete.
BackwardStep BackwardPass::step() {
  const GradMode mode(options_.create_graph);
  BackwardStep step = std::move(waiting_.extract(waiting_.begin()).mapped());
  Entry& entry = *step.entry;
  Observer* const watcher = entry.watcher ? entry.watcher.get() : observer;

  for (size_t i = 0; i < entry.outputs.size(); ++i)
    if (step.grad_outputs[i].defined()) deliver(entry, int(i), step.grad_outputs[i]);

  if (entry.inputs.empty() && !watcher) return step;  // a leaf's

  std::vector<bool> needed(entry.inputs.size());
  for (size_t i = 0; i < entry.inputs.size(); ++i) needed[i] = is_needed(entry.inputs[i].edge.entry.get());

  if (watcher) [[unlikely]]
    watcher->before_step(step);
  if (std::find(needed.begin(), needed.end(), true) != needed.end()) {
    check<NotImplementedError>(!options_.finds_tangents || entry.rule_hooks.empty(),
                               "forward mode cannot differentiate the backward of ", entry.op,
                               ", which has a hook, or disagrees with its jvp; use reverse mode twice");
    step.grad_inputs = entry.differentiate(step.grad_outputs, needed);
    for (size_t i = 0; i < entry.inputs.size(); ++i) send(entry.inputs[i].edge, step.grad_inputs[i]);
    if (!options_.retain_graph) entry.release_saved();
  }
  if (watcher) [[unlikely]]
    report(*watcher, step, *this);
  return step;
}

// Adds one use's gradient to those that wait at an entry.
void BackwardPass::send(const Edge& edge, Tensor gradient) {
  if (!gradient.defined()) return;
  const bool goes_first = options_.leaves_last && !edge.entry->leaf.defined();
  BackwardStep& waiting = waiting_[edge.entry->sequence | uint64_t{goes_first} << 63];
  if (!waiting.entry) waiting = {edge.entry, Tensors(edge.entry->outputs.size())};
  add_gradient(waiting.grad_outputs[edge.output], std::move(gradient));
}

// Hands a tensor's finished gradient to its hooks, then to whoever asked for it.
void BackwardPass::deliver(Entry& entry, int output, Tensor& gradient) {
  const bool is_leaf = entry.leaf.defined();
  const auto hooks = is_leaf ? entry.leaf.history().leaf_hooks : entry.outputs[output].hooks;  // hooks may add hooks
  for (const auto& hook : hooks) {
    if (hook->is_removed || hook->follows_accumulation) continue;
    const int64_t version = gradient.unbatched().storage().version;
    Tensor changed = hook->call(gradient);
    check<NotImplementedError>(
        !options_.finds_tangents || ((!changed.defined() || changed.unbatched().is(gradient.unbatched())) &&
                                     gradient.unbatched().storage().version == version),
        "forward mode cannot differentiate a hook that changes a gradient; use a Function, or reverse mode twice");
    if (changed.defined()) gradient = std::move(changed);
    const Signature& wanted = entry.outputs[output].signature;
    check(wanted.fits(gradient), "a hook turned a ", wanted.dtype, " gradient of shape ", wanted.shape, " into a ",
          gradient.dtype(), " one of shape ", gradient.shape());
  }

  if (!options_.accumulate) {
    for (auto [target, end] = targets_at_.equal_range(&entry); target != end; ++target)
      if (target_edges_[target->second].output == output) target_gradients_[target->second] = gradient;
    if (is_leaf || !options_.fills_retained) return;
  }
  const Tensor owner = is_leaf ? entry.leaf : Tensor(entry.outputs[output].retains_grad.lock());
  if (!requires_grad(owner) || owner.history().variable == History::Variable::retired) return;
  accumulate_into_grad(owner, gradient);
  for (const auto& hook : hooks)
    if (!hook->is_removed && hook->follows_accumulation) hook->call(owner);
}

bool BackwardPass::is_needed(const Entry* entry) const {
  return entry && (options_.targets.empty() || leads_to_target_.contains(entry));
}

void check_root(size_t i, const Tensor& root, const Tensor& gradient, const Shape& shape) {
  check(requires_grad(root), "element ", i, " of tensors does not require grad and does not have a grad_fn");
  if (gradient.defined()) {
    check(gradient.shape() == shape, "Mismatch in shape: grad_output[", i, "] has a shape of ", gradient.shape(),
          " and output[", i, "] has a shape of ", shape);
  } else {
    check(root.numel() == 1, "grad can be implicitly created only for scalar outputs, but output ", i, " has shape ",
          shape);
  }
}

BackwardPass::BackwardPass(const Tensors& roots, const Tensors& gradients, BackwardOptions options)
    : options_(std::move(options)), target_gradients_(options_.targets.size()) {
  check(roots.size() == gradients.size(), "got ", roots.size(), " tensors and ", gradients.size(), " gradients");
  for (size_t i = 0; i < roots.size(); ++i) {
    if (roots[i].is_batched()) refuse_batched_tensor();
    check_root(i, roots[i], gradients[i], roots[i].shape());
  }
  if (!options_.targets.empty()) find_paths_to_targets(roots);

  const GradMode mode(options_.create_graph);
  for (size_t i = 0; i < roots.size(); ++i) {
    const Signature signature = signature_of(roots[i]);
    const Edge edge = edge_of(roots[i]);
    if (!is_needed(edge.entry.get())) continue;
    send(edge, gradients[i].defined() ? fit_gradient(gradients[i], signature) : unit_gradient(signature));
  }
}

void BackwardPass::find_paths_to_targets(const Tensors& roots) {
  uint64_t oldest = UINT64_MAX;
  for (const Tensor& target : options_.targets) {
    check(requires_grad(target), "One of the differentiated Tensors does not require grad");
    if (options_.accumulate) retain_grad(target);
    const Edge& edge = target_edges_.emplace_back(edge_of(target));
    targets_at_.emplace(edge.entry.get(), target_edges_.size() - 1);
    leads_to_target_.insert(edge.entry.get());
    oldest = std::min(oldest, edge.entry->sequence);
  }

  // Collect the entries behind the roots, newest first. One that is older than every target cannot lead to any.
  std::map<uint64_t, const Entry*, std::greater<>> reachable;
  const auto reach = [&](const Edge& edge) {
    if (edge.entry && edge.entry->sequence > oldest) reachable.emplace(edge.entry->sequence, edge.entry.get());
  };
  for (const Tensor& root : roots) reach({entry_of(root)});
  for (const auto& [sequence, entry] : reachable)
    for (const Entry::Input& input : entry->inputs) reach(input.edge);

  for (auto it = reachable.rbegin(); it != reachable.rend(); ++it)
    for (const Entry::Input& input : it->second->inputs)
      if (is_needed(input.edge.entry.get())) leads_to_target_.insert(it->second);
}

}  // namespace mg
