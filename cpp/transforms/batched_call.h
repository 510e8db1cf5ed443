// One call of an op under `vmap`, as the policies see it. A policy gives nothing for a case that it leaves to the loop,
// which also raises what the op would for one sample.
#pragma once

#include "transforms/vmap.h"

namespace mg {

using Batched = std::optional<Value>;

struct BatchedCall {
  Vmap& vmap;
  const Op& op;
  SmallVector<Value> arguments;  // a policy rewrites them, and then calls `run`

  Tensor tensor(size_t i) const { return arguments[i].get_if<Tensor>() ? arguments[i].as<Tensor>() : Tensor(); }
  bool is_batched(size_t i) const { return i < arguments.size() && vmap.batches_any(arguments[i]); }
  Tensor physical(size_t i) const { return vmap.physical(tensor(i)); }

  // The position of a parameter, or one past the last.
  size_t position_of(std::string_view name) const;

  // [size or 1, 1..., shape...], with `rank` dimensions after the first.
  Tensor aligned(const Tensor& x, int rank) const;

  // [size, shape...]
  Shape with_batch(Shape shape) const {
    shape.insert(0, vmap.size);
    return shape;
  }

  // The op on the physical arguments. `finish` gives each of its results the samples as the first dimension.
  Value run(auto finish) const {
    const Value result = op.dispatch(arguments);
    return op.is_in_place() ? Value() : map_tensors(result, [&](const Tensor& y) { return vmap.wrap(finish(y)); });
  }
  Value run() const { return run(std::identity()); }

  // Within this scope, a policy can be written in other ops, as if for one sample.
  InterceptorScope one_sample() const { return InterceptorScope(&vmap); }
};

namespace policies {

Batched broadcast(BatchedCall& call), leading(BatchedCall& call);

// layers.cpp
Batched product(BatchedCall& call), linear(BatchedCall& call), addmm(BatchedCall& call);
Batched convolution(BatchedCall& call), pooling(BatchedCall& call);
Batched row_norm(BatchedCall& call), channel_norm(BatchedCall& call), class_loss(BatchedCall& call);

// indexing.cpp
Batched elements(BatchedCall& call), slices(BatchedCall& call), subscripts(BatchedCall& call);
Batched embedding(BatchedCall& call), masked_fill(BatchedCall& call), search(BatchedCall& call);

}  // namespace policies
}  // namespace mg
