// Forward mode. Each op also finds its results' tangents from its inputs', with no rule but the one that it has for
// reverse mode. A tangent lives as long as its tensor, so nothing accumulates.
#pragma once

#include <unordered_map>

#include "transforms/transform.h"

namespace mg {

class ForwardMode final : public Transform {
 public:
  ForwardMode() : Transform(new_level()) {}
  ~ForwardMode() override;

  // These run with the transform suspended. An undefined tangent is zero.
  Tensor make_dual(const Tensor& primal, const Tensor& tangent);
  Tensor primal_of(const Tensor& x) const;
  Tensor tangent_of(const Tensor& x) const;
  void overwrite_tangent(const Tensor& x, const Tensor& tangent) const;

  // The tangent of `x`, for the user to keep. It is shared with the views of `x` alone, and a write to it or to `x`
  // reaches all of them. With `is_users`, it came from the user, and stays the same tensor if its layout allows.
  Tensor lend_tangent(const Tensor& x, bool is_users);

  // For a Function's result that looks into an argument, although their tangents are apart.
  void forbid_writes(const Tensor& y) const;

  // Before a tangent is written to `x`.
  void prepare_write(const Tensor& x) const;

  // Levels below this one see no tangents, as those do that were open when `inference_mode` began.
  static inline thread_local constinit uint64_t first_active_level = 0;

  Value call(const Op& op, Arguments arguments) override;
  Tensors pull_back(PullBack request) override;
  Tensors variables(Tensors values, Tensors peers, bool for_each_sample) override;
  Tensor untaped(const Tensor& x) override;

 private:
  static Tensor zeros_like(const Tensor& x);

  // tangents.cpp
  Carried::Tangent* find(const Tensor& x) const;
  Carried::Tangent& record_of(const Tensor& x) const;
  Tensor root_of(const Tensor& x) const;
  bool is_older(const Tensor& x) const { return x.unbatched().storage().serial <= last_old_storage_; }
  void join_older_view(const Tensor& x) const;
  bool is_lent(const Tensor& tangent) const;
  Tensor passed_on(const Tensor& tangent) const;
  Tensor with_tangent(const Tensor& y, Tensor tangent) const;

  Value tangents_or_zeros(const Value& value, bool is_data) const;
  Value view_of(const Op& op, Arguments arguments) const;
  Value write(const Op& op, Arguments arguments);
  Value linear(const Op& op, Arguments arguments) const;
  Value bilinear(const Op& op, Arguments arguments) const;
  Value lookup(const Op& op, Arguments arguments) const;
  Value pointwise(const Op& op, Arguments arguments) const;
  Value transposed_rule(const Op& op, Arguments arguments) const;

  Tensors recorded_directions_;  // the tangents given to `make_dual` that require gradients

  // Tensors from before this level that were given a tangent by a write, and those of their views that have followed.
  mutable Tensors older_roots_, older_views_;
  const uint64_t last_old_storage_ = storages_made;

  std::unordered_map<uint64_t, std::weak_ptr<Storage>> lent_;  // by serial number
  size_t next_sweep_ = 0;                                      // the size at which `lent_` forgets what is gone
};

// The tangents of `results`, which have been recorded as functions of `variables`. A rule is linear in its gradient, so
// differentiating it with respect to that gradient transposes it.
Tensors push_forward(const Tensors& results, const Tensors& variables, const Tensors& tangents, bool create_graph);

}  // namespace mg
