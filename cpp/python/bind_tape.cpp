// A tensor's history, and the backward pass.
#include "autograd/backward.h"
#include "autograd/gradient_ops.h"
#include "autograd/history.h"
#include "python/binder.h"
#include "python/entry_object.h"
#include "python/tensor_object.h"
#include "transforms/transform.h"

namespace mg::python {
namespace {

// A pass that goes down the stack of transforms. With `is_batched`, the gradients have a leading dimension.
OptionalTensors run_transformed(const Tensors& roots, const OptionalTensors& gradients, bool retain_graph,
                                bool create_graph, const Tensors& targets, bool accumulate, bool is_batched) {
  check(roots.size() == gradients.size(), "got ", roots.size(), " tensors and ", gradients.size(), " gradients");
  PullBack request{
      .targets = targets, .batch_dims = is_batched, .retain_graph = retain_graph, .create_graph = create_graph};
  for (size_t i = 0; i < roots.size(); ++i) {
    const Tensor given = gradients[i].value_or(Tensor());
    Signature wanted = signature_of(roots[i]);
    if (is_batched) {
      check(given.defined() && given.ndim() > 0 && given.size(0) > 0,
            "grad: with is_grads_batched, all grad_outputs must share one non-empty first dimension");
      wanted.shape.insert(0, gradients[0]->size(0));
    }
    check_root(i, roots[i], given, wanted.shape);
    request.add(roots[i], given.defined() ? fit_gradient(given, wanted) : unit_gradient(wanted));
  }
  for (const Tensor& x : targets) check(requires_grad(x), "One of the differentiated Tensors does not require grad");
  if (accumulate) return accumulate_gradients(std::move(request)), OptionalTensors();
  const Tensors found = pull_back(std::move(request));
  return {found.begin(), found.end()};
}

OptionalTensors run_backward(const Tensors& roots, const OptionalTensors& gradients, bool retain_graph,
                             bool create_graph, const Tensors& targets, bool accumulate, bool is_batched) {
  if (is_batched ||
      (innermost_transform() && (!accumulate || is_transformed(roots) || is_transformed(with_undefined(gradients)))))
    return run_transformed(roots, gradients, retain_graph, create_graph, targets, accumulate, is_batched);
  BackwardPass pass(roots, with_undefined(gradients),
                    {.retain_graph = retain_graph,
                     .create_graph = create_graph,
                     .targets = targets,
                     .accumulate = accumulate,
                     .fills_retained = true});
  while (!pass.is_done()) {
    pass.step();
    if (PyErr_CheckSignals() < 0) throw_python_error();
  }
  return {pass.target_gradients().begin(), pass.target_gradients().end()};
}

const Family history([](Binder& bind) {
  bind.property("requires_grad", "Whether gradients flow to this tensor.", requires_grad, set_requires_grad);
  bind.property("is_leaf", "Whether no recorded op made this tensor.", [](const Tensor& x) { return !entry_of(x); });
  bind.property("grad_fn", "The entry of the tape that made this tensor, or None.",
                [](const Tensor& x) { return Convert<std::shared_ptr<Entry>>::to(entry_of(x)); });
  bind.property(
      "grad", "The gradient that backward passes have accumulated, or None.",
      [](const Tensor& x) { return OptionalTensor(grad_of(x)); },
      [](const Tensor& x, const Object& grad) {
        set_grad(x, grad.get() == Py_None ? Tensor() : assigned_to(x, "grad", grad));
      });
  bind.method("requires_grad_(self, requires_grad=True)", "Sets requires_grad, and returns the tensor.",
              [](const Tensor& x, bool value) { return set_requires_grad(x, value), x; });
  bind.method("retain_grad(self)", "Keeps .grad for a tensor that is not a leaf.", retain_grad);
  bind.property(
      "retains_grad", "Whether `retain_grad` has asked for the gradient of this result.", [](const Tensor& x) {
        const auto& entry = entry_of(x);
        return entry && entry->outputs[x.unbatched().history().output].retains_grad.lock() == x.unbatched().impl();
      });
  bind.method("detach_(self)", "Takes the tensor off the tape, in place.", [](const Tensor& x) {
    forget_history(x);
    for (Tensor part = x; part.defined(); part = Tensor(part.impl()->physical))
      if (part.impl()->carried) part.impl()->carried->tangents.clear();
    return x;
  });
  bind.function("run_backward(roots, gradients, retain_graph, create_graph, targets, accumulate, is_batched=False)",
                "Runs a backward pass, and returns the targets' gradients unless it accumulates them.", run_backward);
});

}  // namespace
}  // namespace mg::python
