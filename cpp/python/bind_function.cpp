// Entries whose rule or saved tensors are Python's: what `autograd.Function` and checkpointing are built on.
#include <unordered_set>

#include "autograd/recording.h"
#include "ops/in_place.h"
#include "python/binder.h"
#include "python/entry_object.h"
#include "python/pybind.h"
#include "python/tensor_object.h"

namespace mg::python {
namespace {

// Entries point at their names, so those of Python's ops are kept for good.
const char* interned(const std::string& text) {
  static auto& texts = *new std::unordered_set<std::string>;
  return texts.insert(text).first->c_str();
}

Object record_custom(const std::string& name, const std::string& formula, const OptionalTensors& inputs,
                     const OptionalTensors& outputs, const Tensors& saved, const Object& rule) {
  for (const OptionalTensor& output : outputs)
    if (output && output->is_batched()) refuse_batched_tensor();
  for (const OptionalTensor& output : outputs)
    check(!output || (!requires_grad(*output) && !base_of(*output).defined()), name,
          ": results must be detached before they are recorded");
  Recording entry{interned(name), interned(formula), with_undefined(inputs), with_undefined(outputs)};
  if (!entry) return Object::borrow(Py_None);
  for (const Tensor& x : saved) entry.save(x);
  entry.joint_rule(PythonRule{rule, entry.entry().get()});
  return steal(py::cast(entry.entry()));
}

thread_local constinit PyObject* python_saving_hook = nullptr;  // owned

// Kernels rely on the layout of what they saved, so what comes back is checked.
std::function<Tensor()> save_through_python(const Tensor& x) {
  const Object reload = steal(wrap(Object::borrow(python_saving_hook))(wrap(Convert<Tensor>::to(x))));
  return [reload, was = signature_of(x), was_contiguous = x.is_contiguous()] {
    const Tensor again = Convert<Tensor>::from(wrap(reload)().ptr());
    check(was.fits(again) && (again.is_contiguous() || !was_contiguous), "checkpoint: the function saved a ", was.dtype,
          " tensor of shape ", was.shape, " the first time, but a ", again.dtype(), " one of shape ", again.shape(),
          " or in another layout the second; it must repeat itself");
    return again.alias();
  };
}

Object set_saving_hook(Object function) {
  static const SavingHook hook = save_through_python;
  const bool is_set = function.get() != Py_None;
  saving_hook = is_set ? &hook : nullptr;
  PyObject* const outer = std::exchange(python_saving_hook, is_set ? function.release() : nullptr);
  return outer ? Object::steal(outer) : Object::borrow(Py_None);
}

const Family functions([](Binder& bind) {
  bind.function(
      "record_custom(name, formula, inputs, outputs, saved, rule)",
      "Records an entry whose rule is rule(entry, gradients, needed). Returns it, or None if no input needs it.",
      record_custom);
  bind.function("set_saving_hook(hook)",
                "Has entries keep hook(tensor), and call it for the tensor. Returns the hook that was set before.",
                set_saving_hook);
  bind.function("mark_written(name, input)", "Counts a Function's write, and returns the new value with no history.",
                [](const std::string& name, const Tensor& x) { return mark_written(interned(name), x); });
  bind.function("continue_history(input, result)",
                "Gives a tensor that a Function overwrote the history of its result.",
                [](const Tensor& self, const Tensor& result) {
                  check(self.shape() == result.shape() && self.dtype() == result.dtype(),
                        "the result must look like the tensor that was overwritten");
                  check_writable("mark_dirty", self, result);
                  continue_history(self, result);
                });
});

}  // namespace

Tensors PythonRule::operator()(const Tensors& g, const std::vector<bool>& needed) const {
  const py::object result = py::handle(function.get())(entry->shared_from_this(), wrap(Convert<Tensors>::to(g)),
                                                       wrap(Convert<std::vector<bool>>::to(needed)));
  return gradients_in(result.ptr(), entry->op);
}

}  // namespace mg::python
