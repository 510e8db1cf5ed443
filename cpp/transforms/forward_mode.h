// Forward mode. Each op also finds its results' tangents from its inputs', with no rule but the one that it has for
// reverse mode. A tangent lives as long as its tensor, so nothing accumulates.
#pragma once

#include "transforms/transform.h"

namespace mg {

class ForwardMode final : public Transform {
 public:
  ForwardMode() : Transform(new_level()) {}

  // These three run with the transform suspended. An undefined tangent is zero.
  Tensor make_dual(const Tensor& primal, const Tensor& tangent);
  Tensor tangent_of(const Tensor& x) const;
  void overwrite_tangent(const Tensor& x, const Tensor& tangent) const;

  Value call(const Op& op, Arguments arguments) override;
  Tensors pull_back(PullBack request) override;
  Tensors variables(Tensors values, Tensors peers, bool for_each_sample) override;
  Tensor untaped(const Tensor& x) override;

 private:
  Carried::Tangent* find(const Tensor& x) const;
  Carried::Tangent& record_of(const Tensor& x) const;
  Tensor with_tangent(const Tensor& y, Tensor tangent) const;
  Value tangents_or_zeros(const Value& value, bool is_data) const;

  Value view_of(const Op& op, Arguments arguments) const;
  Value write(const Op& op, Arguments arguments);
  Value linear(const Op& op, Arguments arguments) const;
  Value bilinear(const Op& op, Arguments arguments) const;
  Value pointwise(const Op& op, Arguments arguments) const;
  Value transposed_rule(const Op& op, Arguments arguments) const;

  Tensors recorded_directions_;  // the tangents given to `make_dual` that require gradients
};

// The tangents of `results`, which have been recorded as functions of `variables`. A rule is linear in its gradient, so
// differentiating it with respect to that gradient transposes it.
Tensors push_forward(const Tensors& results, const Tensors& variables, const Tensors& tangents, bool create_graph);

}  // namespace mg
