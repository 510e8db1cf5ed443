// Where forward mode keeps tangents, and how they follow views and writes.
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/in_place.h"
#include "ops/views.h"
#include "tensor/overlap.h"
#include "transforms/forward_mode.h"

namespace mg {
namespace {

Tensor fitted(const Tensor& tangent, const Tensor& y) {
  const Tensor cast = move_to(to(tangent, y.dtype()), y.device());
  return !cast.defined() || cast.shape() == y.shape() ? cast : expand(cast, y.shape());
}

// What `view` shows of `root`, taken from `whole`.
Tensor part_of(const Tensor& whole, const Tensor& root, const Tensor& view) {
  if (is_complex(root.dtype()) == is_complex(view.dtype())) return part_like(whole, root, view);
  if (is_complex(root.dtype())) return part_like(view_as_real(whole), view_as_real(root), view);
  return view_as_complex(part_like(whole, root, view_as_real(view)));
}

bool is_among(const Tensor& x, const Tensors& tensors) {
  return std::ranges::any_of(tensors, [&](const Tensor& other) { return other.is(x); });
}

}  // namespace

ForwardMode::~ForwardMode() {
  for (const Tensors* older : {&older_roots_, &older_views_})
    for (const Tensor& x : *older)
      std::erase_if(carried_by(x).tangents, [&](const Carried::Tangent& tangent) { return tangent.level == level; });
}

Tensor ForwardMode::zeros_like(const Tensor& x) { return expand(zeros_as(x, {}), x.shape()); }

Carried::Tangent* ForwardMode::find(const Tensor& x) const {
  if (!x.defined() || !x.impl()->carried) return nullptr;
  for (Carried::Tangent& tangent : x.impl()->carried->tangents)
    if (tangent.level == level) return &tangent;
  return nullptr;
}

Carried::Tangent& ForwardMode::record_of(const Tensor& x) const {
  return find(x) ? *find(x) : carried_by(x).tangents.emplace_back(Carried::Tangent{level});
}

Tensor ForwardMode::with_tangent(const Tensor& y, Tensor tangent) const {
  if (!tangent.defined() || !is_floating(y.dtype())) return y;
  tangent = fitted(passed_on(tangent), y);
  record_of(y).value = std::move(tangent);
  return y;
}

Tensor ForwardMode::make_dual(const Tensor& primal, const Tensor& tangent) {
  check<ValueError>(is_floating(primal.dtype()) && is_floating(tangent.dtype()),
                    "forward mode needs floating-point tensors, but got ", primal.dtype(), " with a tangent of ",
                    tangent.dtype());
  check(primal.shape() == tangent.shape(), "forward mode: a tangent of shape ", tangent.shape(),
        " does not fit a tensor of shape ", primal.shape());
  if (requires_grad(tangent)) recorded_directions_.push_back(tangent);
  const Tensor dual = view(primal, primal.shape()),
               own = fitted(shares_memory(primal, tangent) ? clone(tangent) : tangent, dual);
  record_of(dual).value = own;
  return dual;
}

Tensor ForwardMode::primal_of(const Tensor& x) const {
  const Tensor primal = view(x, x.shape());
  if (is_older(x)) record_of(primal);  // or it would pass for a view from before this level
  return primal;
}

Tensor ForwardMode::tangent_of(const Tensor& x) const {
  if (level < first_active_level) return {};
  if (x.defined() && !older_roots_.empty()) join_older_view(x);
  if (!find(x)) return {};
  const Tensor root = find(x)->root;
  const Carried::Tangent* const owner = root.defined() ? find(root) : find(x);
  check<NotImplementedError>(!owner || owner->version < 0 || owner->version == x.unbatched().storage().version,
                             "forward mode: a Function returned a view of its input, which has since been modified by "
                             "an inplace operation. Return a clone() from forward.");
  if (owner && owner->writes != find(x)->writes) {
    const GradMode recording(true);
    const Tensor whole = owner->value, part = whole.defined() ? part_of(whole, root, x) : Tensor();
    *find(x) = {level, part, root, find(root)->writes};
  }
  return find(x)->value;
}

// ---- Writes ----

// The tape knows the base of a view that this level did not see being made.
Tensor ForwardMode::root_of(const Tensor& x) const {
  const Tensor root = find(x) ? find(x)->root : is_older(x) ? base_of(x) : Tensor();
  return root.defined() ? root : x;
}

void ForwardMode::join_older_view(const Tensor& x) const {
  const Tensor root = root_of(x);
  if (!is_floating(x.dtype()) || (find(root) && !is_among(root, older_roots_))) return;
  for (const Tensor& written : older_roots_)
    check<NotImplementedError>(
        written.is(root) || !may_overlap(written.unbatched(), x.unbatched()),
        "forward mode: a tangent was written to memory that this tensor shares, in a way that is unknown here, as by "
        "detach() or by a view under no_grad or vmap. Make the view inside dual_level() or the function of jvp.");
  if (find(x) || !find(root)) return;
  record_of(x) = {level, {}, root, -1};
  older_views_.push_back(x);
}

void ForwardMode::forbid_writes(const Tensor& y) const { record_of(y).version = y.unbatched().storage().version; }

void ForwardMode::prepare_write(const Tensor& x) const {
  const Tensor root = root_of(x);
  check<NotImplementedError>(!find(root) || find(root)->version < 0,
                             "forward mode cannot follow a write to a Function's result that is a view of its input. "
                             "Return a clone() from forward.");
  if (find(root) || !is_older(root)) return;
  record_of(root);
  older_roots_.push_back(root);
}

void ForwardMode::overwrite_tangent(const Tensor& x, const Tensor& tangent) const {
  const Tensor root = root_of(x), old = find(root) ? find(root)->value : Tensor();
  if (!is_floating(x.dtype()) || (!old.defined() && !tangent.defined())) return;
  Tensor whole = fitted(root.is(x) ? passed_on(tangent) : tangent, x);
  if (!root.is(x))
    whole = with_part_like(old.defined() ? old : zeros_like(root), whole.defined() ? whole : zeros_like(x), root, x);
  if (is_lent(old)) {
    whole = copy_(old, whole.defined() ? whole : zeros_like(root));
  } else if (!grad_enabled && is_on_tape({old})) {  // The tape keeps the history of `root`, and so its tangent's.
    const Tensor kept = [&] {
      const GradMode recording(true);
      return clone(old);
    }();
    whole = copy_(kept, whole.defined() ? whole : zeros_like(root));
  }
  record_of(root).value = whole;
  ++record_of(root).writes;
}

// ---- Tangents that the user holds ----

bool ForwardMode::is_lent(const Tensor& tangent) const {
  return !lent_.empty() && tangent.defined() && lent_.contains(tangent.unbatched().storage().serial);
}

// A rule may return its input's tangent as it is. The result's must act as if an op had made it.
Tensor ForwardMode::passed_on(const Tensor& tangent) const {
  if (is_lent(tangent)) return clone(tangent);
  return !grad_enabled && is_on_tape({tangent}) ? mg::untaped(tangent) : tangent;
}

Tensor ForwardMode::lend_tangent(const Tensor& x, bool is_users) {
  if (!tangent_of(x).defined()) return {};
  const Tensor root = root_of(x);
  Tensor whole = tangent_of(root);
  if (!whole.defined() || (!is_users && is_lent(whole))) return tangent_of(x);
  if (!may_overlap_itself(root) && (!is_users || whole.strides() != root.strides())) {
    const GradMode recording(true);
    // With the strides of `root`, so that the tangents of its views are views.
    whole = with_part_like(whole, whole, root, root);
    record_of(root).value = whole;
    ++record_of(root).writes;
  }
  if (lent_.size() >= next_sweep_) {
    std::erase_if(lent_, [](const auto& pair) { return pair.second.expired(); });
    next_sweep_ = 2 * lent_.size() + 1;
  }
  lent_.emplace(whole.unbatched().storage().serial, whole.unbatched().impl()->storage);
  return tangent_of(x);
}

}  // namespace mg
