// `vmap`. Its function sees tensors of one sample's shape, each of which stands for a physical tensor of all the
// samples.
#pragma once

#include "transforms/transform.h"

namespace mg {

enum class Randomness { error, same, different };

class Vmap final : public Transform {
 public:
  Vmap(uint64_t level, int64_t size, Randomness randomness) : Transform(level), size(size), randomness(randomness) {}

  bool batches(const Tensor& x) const { return x.is_batched() && x.impl()->carried->batched_by == level; }
  bool batches_any(const Value& value) const;

  // One sample's view of physical[size, ...].
  Tensor wrap(const Tensor& physical) const;

  // [size, ...], with the samples repeated if `x` is not batched.
  Tensor physical(const Tensor& x) const;

  // Gives each sample its own copy of `x`, which `op` is about to overwrite, and of its views.
  void make_batched(const Op& op, const Tensor& x);

  Value call(const Op& op, Arguments arguments) override;
  Tensors pull_back(PullBack request) override;
  Tensors variables(Tensors values, Tensors peers, bool for_each_sample) override;
  Tensor untaped(const Tensor& x) override;

  const int64_t size;
  const Randomness randomness;

 private:
  Value loop(const Op& op, Arguments arguments) const;
  Value call_on_no_samples(const Op& op, Arguments arguments) const;
  void note_views(const Op& op, Arguments arguments, const Value& result) const;
  void become(const Tensor& x, const Tensor& batched);

  const uint64_t epoch_ = ++batching_epoch;
};

// Runs an op of which some argument is batched, as its declaration says. Gives nothing if only a loop would do.
std::optional<Value> call_by_policy(Vmap& vmap, const Op& op, Arguments arguments);

// A view with the dimension `from` at `to`.
Tensor move_dim(const Tensor& x, int from, int to);

}  // namespace mg
