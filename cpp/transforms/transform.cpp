// The bottom of the stack of transforms, where tensors are plain, and the walks along the tape that they need.
#include "transforms/transform.h"

#include "autograd/backward.h"
#include "autograd/gradient_ops.h"
#include "ops/views.h"
#include "transforms/vmap.h"

namespace mg {
namespace {

Tensors run_pass(const PullBack& request) {
  BackwardOptions options{.retain_graph = request.retain_graph,
                          .create_graph = request.create_graph,
                          .accumulate = false,
                          .finds_tangents = request.finds_tangents};
  std::ranges::copy_if(request.targets, std::back_inserter(options.targets), requires_grad);
  Tensors found(request.targets.size());
  if (options.targets.empty()) return found;
  BackwardPass pass(request.roots, request.gradients, std::move(options));
  while (!pass.is_done()) pass.step();
  for (size_t i = 0, next = 0; i < found.size(); ++i)
    if (requires_grad(request.targets[i])) found[i] = pass.target_gradients()[next++];
  return found;
}

// Only the gradients are batched. The rules batch by themselves, because they are written in ops.
Tensors run_batched_pass(PullBack request) {
  const Shape first = request.gradients[0].shape();
  for (Tensor& g : request.gradients) g = flatten(g, 0, request.batch_dims - 1);
  Vmap samples(new_level(), first.product(0, request.batch_dims), Randomness::error);
  samples.below = interceptor;
  for (Tensor& g : request.gradients) g = samples.wrap(g);
  Tensors found;
  {
    const InterceptorScope open(&samples);
    found = run_pass(request);
  }
  for (Tensor& g : found) {
    if (!g.defined()) continue;
    Shape shape = g.shape();
    for (int d = 0; d < request.batch_dims; ++d) shape.insert(d, first[d]);
    g = request.batch_dims > 1 ? view(samples.physical(g), shape) : samples.physical(g);
  }
  return found;
}

// Whether `test` holds for an entry behind the roots that is no older than `oldest`.
bool any_entry(const Tensors& roots, uint64_t oldest, auto test) {
  // An accumulator may have no other owner.
  std::map<uint64_t, std::shared_ptr<Entry>, std::greater<>,
           Recycler<std::pair<const uint64_t, std::shared_ptr<Entry>>>>
      reached;
  const auto reach = [&](const Edge& edge) {
    if (edge.entry && edge.entry->sequence >= oldest) reached.try_emplace(edge.entry->sequence, edge.entry);
  };
  for (const Tensor& root : roots) reach(edge_of(root));
  for (const auto& [sequence, entry] : reached) {
    if (test(*entry)) return true;
    for (const Entry::Input& input : entry->inputs) reach(input.edge);
  }
  return false;
}

bool wants_gradient(const Tensor& leaf) {
  return requires_grad(leaf) && leaf.history().variable != History::Variable::retired;
}

// The plain tensors that make up `x` and its tangents, as far as they require gradients.
void add_parts(const Tensor& x, Tensors& parts) {
  if (!x.defined()) return;
  if (const auto& carried = x.impl()->carried) {
    for (const Carried::Tangent& tangent : carried->tangents) {
      add_parts(tangent.value, parts);
      add_parts(tangent.root, parts);
    }
  }
  if (x.is_batched()) return add_parts(Tensor(x.impl()->physical), parts);
  if (requires_grad(x)) parts.push_back(x);
}

}  // namespace

Carried& carried_by(const Tensor& x) {
  std::shared_ptr<Carried>& carried = x.impl()->carried;
  if (!carried) carried = make_recycled<Carried>();
  return *carried;
}

void PullBack::add(const Tensor& root, const Tensor& gradient) {
  if (!requires_grad(root) || !gradient.defined()) return;
  roots.push_back(root);
  gradients.push_back(gradient);
}

Transform::Transform(uint64_t level) : level(level) { is_transform = opens_fused_ops = true; }

uint64_t new_level() {
  static uint64_t last = 0;
  return ++last;
}

Transform* innermost_transform() {
  Interceptor* next = interceptor;
  while (next && !next->is_transform) next = next->below;
  return static_cast<Transform*>(next);
}

Tensors pull_back(PullBack request) {
  if (request.roots.empty() || request.targets.empty()) return Tensors(request.targets.size());
  const GradMode mode(request.create_graph);
  Transform* const transform = innermost_transform();
  if (!transform) return request.batch_dims ? run_batched_pass(std::move(request)) : run_pass(request);
  const InterceptorScope suspended(transform->below);
  return transform->pull_back(std::move(request));
}

Tensors variables(Tensors values, Tensors peers, bool for_each_sample) {
  const GradMode recording(true);
  if (Transform* const transform = innermost_transform()) {
    const InterceptorScope suspended(transform->below);
    return transform->variables(std::move(values), std::move(peers), for_each_sample);
  }
  for (Tensor& x : values) {
    if (requires_grad(x)) {
      x = view(x, x.shape());
      x.history().base = nullptr;  // or a write to the base would give it another entry
    } else {
      x = x.alias();
      set_requires_grad(x, true);
    }
    x.history().variable = History::Variable::open;
  }
  return values;
}

void retire(const Tensors& variables) {
  for (const Tensor& x : variables) x.unbatched().history().variable = History::Variable::retired;
}

Tensor untaped(const Tensor& x) {
  Transform* const transform = innermost_transform();
  if (!transform) return detach(x);
  const InterceptorScope suspended(transform->below);
  return transform->untaped(x);
}

bool is_on_tape(const Tensors& tensors) {
  Tensors parts;
  for (const Tensor& x : tensors) add_parts(x, parts);
  return !parts.empty();
}

bool is_transformed(const Tensors& tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& x) {
    return x.is_batched() || (x.defined() && x.impl()->carried && !x.impl()->carried->tangents.empty());
  });
}

void take_carried(const Tensor& x, const Tensor& source) {
  if (!source.impl()->carried && !x.is_batched()) return;
  x.impl()->physical = source.impl()->physical;
  Carried &own = carried_by(x), &given = carried_by(source);
  own.batched_by = given.batched_by;
  if (!given.tangents.empty()) own.tangents = given.tangents;
  for (Carried::Tangent& tangent : own.tangents)
    if (tangent.root.is(x)) tangent.root = {};
}

bool needs_tape(const Tensors& results) {
  Tensors parts;
  for (const Tensor& x : results) add_parts(x, parts);
  return any_entry(parts, 0, [](const Entry& entry) { return wants_gradient(entry.leaf); });
}

bool depends_on(const Tensors& roots, const Tensors& targets) {
  std::vector<Edge> edges;
  uint64_t oldest = UINT64_MAX;
  for (const Tensor& target : targets)
    if (requires_grad(target)) oldest = std::min(oldest, edges.emplace_back(edge_of(target)).entry->sequence);
  return any_entry(roots, oldest, [&](const Entry& entry) {
    return std::ranges::any_of(edges, [&](const Edge& edge) { return edge.entry.get() == &entry; });
  });
}

void accumulate_gradients(PullBack request) {
  if (request.targets.empty()) {
    any_entry(request.roots, 0, [&](const Entry& entry) {
      if (wants_gradient(entry.leaf)) request.targets.push_back(entry.leaf);
      return false;
    });
  }
  const auto refuse_batches = [](const Tensors& tensors) {
    check(std::ranges::none_of(tensors, &Tensor::is_batched),
          "vmap: backward() would sum the samples' gradients into one .grad. Use func.grad, or call it outside vmap.");
  };
  refuse_batches(request.roots);
  const Tensors found = pull_back(request);
  refuse_batches(found);
  const GradMode mode(request.create_graph);
  for (size_t i = 0; i < found.size(); ++i)
    if (found[i].defined()) accumulate_into_grad(request.targets[i], found[i]);
}

}  // namespace mg
