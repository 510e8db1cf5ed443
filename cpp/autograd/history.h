// Reading and changing a tensor's place on the tape. A batched tensor answers for its physical one.
#pragma once

#include "autograd/entry.h"

namespace mg {

// A write to a view's base outdates the view's entry. This records a new one if that has happened.
void refresh_view(const Tensor& view);

// The entry that made `x`; null for a leaf.
const std::shared_ptr<Entry>& entry_of_batched(const Tensor& x);
inline const std::shared_ptr<Entry>& entry_of(const Tensor& x) {
  if (x.impl()->physical) [[unlikely]]
    return entry_of_batched(x);
  if (x.history().base) refresh_view(x);
  return x.history().entry;
}

// False for an undefined tensor.
bool batched_requires_grad(const Tensor& x);
inline bool requires_grad(const Tensor& x) {
  if (x.is_batched()) [[unlikely]]
    return batched_requires_grad(x);
  return x.defined() && (x.history().is_trainable_leaf || entry_of(x));
}

void set_requires_grad(const Tensor& x, bool value);

// Where the gradient of `x` goes: to the entry that made it, or to the one that accumulates it into `x.grad`.
Edge edge_of(const Tensor& x);

// Makes `x` the result that `edge` names. A request to retain its gradient moves along.
void set_edge(const Tensor& x, Edge edge);

// Notes that `view` looks into the memory of `x`, so that a write to either reaches the history of both.
void link_view(const Tensor& view, const Tensor& x);

// The tensor that `x` is a view of, or an undefined one.
Tensor base_of(const Tensor& x);

inline Tensor grad_of(const Tensor& x) { return Tensor(x.history().grad); }
void set_grad(const Tensor& x, const Tensor& grad);
void retain_grad(const Tensor& x);
void add_hook(const Tensor& x, std::shared_ptr<GradientHook> hook);

// An alias of `x` without history, which `set_data` keeps on the same elements as `x`.
Tensor stand_in_for(const Tensor& x);

// `x.data = data`: the same tensor, history and Python object, on other elements.
void set_data(const Tensor& x, const Tensor& data);

// Makes `x` a leaf that needs no gradient.
void forget_history(const Tensor& x);

}  // namespace mg
