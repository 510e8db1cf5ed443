// What `vmap` and forward mode share. Each open transform is an interceptor that turns an op on its own tensors into
// ops on plainer ones, so there is one tape, below them all, and no rule ever meets a tangent.
//
// A backward pass goes down the stack as an op does: `vmap` of a gradient is the gradient for a batch of variables, and
// the tangent of a gradient is the gradient of a tangent.
#pragma once

#include "autograd/recording.h"

namespace mg {

// What the transforms know of a tensor.
struct Carried {
  uint64_t batched_by = 0;  // the `vmap` for which `physical` has one more dimension

  // A view that is not batched remembers how it was made, since a write may yet batch the memory that it looks into.
  struct Viewing {
    const Op* op;
    SmallVector<Value> arguments;
    size_t result;
    bool was_recorded;
  };
  std::optional<Viewing> viewing;
  SmallVector<std::weak_ptr<TensorImpl>> views;

  // Tensors may share a tangent, so a write gives the root a new one, from which its views then take theirs.
  struct Tangent {
    uint64_t level;
    Tensor value;          // undefined for zero
    Tensor root;           // for a view, the tensor that it looks into
    int64_t writes = 0;    // to the root, when `value` was found
    int64_t version = -1;  // of memory that a Function's result shares with an argument, and that must keep it
  };
  SmallVector<Tangent> tangents;
};

Carried& carried_by(const Tensor& x);

// The gradients of `targets`, where each root has the gradient of the same position.
struct PullBack {
  Tensors roots, gradients, targets;
  int batch_dims = 0;  // that every gradient, given or found, has before those of its tensor
  bool retain_graph = true, create_graph = false, finds_tangents = false;

  // Leaves out a root that cannot lead anywhere.
  void add(const Tensor& root, const Tensor& gradient);
};

// Like `call`, each method runs with this transform suspended.
struct Transform : Interceptor {
  explicit Transform(uint64_t level);

  // See the functions of the same names.
  virtual Tensors pull_back(PullBack request) = 0;
  virtual Tensors variables(Tensors values, Tensors peers, bool for_each_sample) = 0;
  virtual Tensor untaped(const Tensor& x) = 0;

  const uint64_t level;  // tells its tensors from those of any other
};

uint64_t new_level();
Transform* innermost_transform();

// Undefined for a target that the roots do not depend on.
Tensors pull_back(PullBack request);

// The values as new points on the tape, to differentiate with respect to. Each sample of a `vmap` gets its own if
// `for_each_sample` is set, or if the `peers` that they will meet are batched.
Tensors variables(Tensors values, Tensors peers, bool for_each_sample);

// From here on, the variables are constants to any backward pass that does not ask for them.
void retire(const Tensors& variables);

// `x` off the tape, but with its tangents, which `detach` would drop.
Tensor untaped(const Tensor& x);

// Whether any of the tensors, or of their tangents, requires a gradient.
bool is_on_tape(const Tensors& tensors);

// Whether the results or their tangents depend on anything that requires a gradient, other than retired variables.
bool needs_tape(const Tensors& results);

// Whether a backward pass from the roots would reach one of the targets.
bool depends_on(const Tensors& roots, const Tensors& targets);

// `backward()` inside a transform: adds to the `.grad` of the request's targets, or of every leaf if it has none.
void accumulate_gradients(PullBack request);

// Makes `x` what `source` is to the transforms, when it takes over the layout of `source`.
void take_carried(const Tensor& x, const Tensor& source);

// Whether a transform has attached anything to the values of one of the tensors.
bool is_transformed(const Tensors& tensors);

// Calls `visit` with each tensor that a value holds.
void for_each_tensor(const Value& value, auto&& visit) {
  if (const Tensor* x = value.get_if<Tensor>()) visit(*x);
  if (const Tensors* list = value.get_if<Tensors>())
    for (const Tensor& x : *list)
      if (x.defined()) visit(x);
}

Value map_tensors(const Value& value, auto&& change) {
  if (const Tensor* x = value.get_if<Tensor>()) return change(*x);
  if (!value.get_if<Tensors>()) return value;
  Tensors list = value.as<Tensors>();
  for (Tensor& x : list)
    if (x.defined()) x = change(x);
  return list;
}

inline Tensors tensors_in(Arguments values) {
  Tensors found;
  for (const Value& value : values) for_each_tensor(value, [&](const Tensor& x) { found.push_back(x); });
  return found;
}

inline bool shares_memory(const Tensor& a, const Tensor& b) {
  return &a.unbatched().storage() == &b.unbatched().storage();
}

}  // namespace mg
