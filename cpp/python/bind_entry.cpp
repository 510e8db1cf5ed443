// Entries of the tape as Python sees them in `grad_fn`, and hooks on entries and tensors.
#include "autograd/history.h"
#include "python/binder.h"
#include "python/entry_object.h"
#include "python/pybind.h"
#include "python/tensor_object.h"
#include "replay/recorder.h"
#include "transforms/vmap.h"

namespace mg::python {
namespace {

// "log_softmax" is LogSoftmaxBackward0, as in PyTorch. A Function keeps its class name.
std::string node_name(const Entry& entry) {
  if (entry.leaf.defined()) return "AccumulateGrad";
  if (entry.joint_rule.target<PythonRule>()) return std::string(entry.op) + "Backward";
  std::string name;
  for (const char* c = entry.op; *c; ++c)
    if (*c != '_') name += c == entry.op || c[-1] == '_' ? char(std::toupper(*c)) : *c;
  return name + "Backward0";
}

struct HookHandle {
  std::weak_ptr<PythonHook> hook;

  void remove() const {
    if (const auto alive = hook.lock()) alive->is_removed = true, alive->function = {};
  }
};

HookHandle add_rule_hook(Entry& entry, const py::function& function) {
  check(!entry.leaf.defined(), "register_hook: an AccumulateGrad entry has no rule; hook the tensor itself");
  const auto hook = std::make_shared<PythonHook>();
  hook->function = steal(function);
  entry.rule_hooks.push_back([hook, op = entry.op](const Tensors& grad_inputs, const Tensors& grad_outputs) {
    if (hook->is_removed) return grad_inputs;
    if (replay::Recorder* recorder = replay::Recorder::current()) recorder->refuse("runs a hook of a grad_fn");
    const py::object result =
        wrap(hook->function)(wrap(Convert<Tensors>::to(grad_inputs)), wrap(Convert<Tensors>::to(grad_outputs)));
    return result.is_none() ? grad_inputs : gradients_in(result.ptr(), op);
  });
  return {hook};
}

// The hook of a batched tensor is written for one sample, so it runs under the same number of `vmap`s.
struct BatchedHook : PythonHook {
  Tensor call(const Tensor& gradient) override { return call_on_samples(gradient, hidden_dims); }

  Tensor call_on_samples(const Tensor& gradient, int dims) {
    if (dims == 0) return PythonHook::call(gradient);
    Vmap samples(new_level(), gradient.size(0), Randomness::error);
    samples.below = interceptor;
    Tensor changed;
    {
      const InterceptorScope open(&samples);
      changed = call_on_samples(samples.wrap(gradient), dims - 1);
    }
    return changed.defined() ? samples.physical(changed) : changed;
  }

  int hidden_dims = 0;
};

Object add_tensor_hook(const Tensor& x, const Object& function, bool follows_accumulation) {
  const auto hook = std::make_shared<BatchedHook>();
  hook->function = function;
  hook->follows_accumulation = follows_accumulation;
  hook->hidden_dims = x.unbatched().ndim() - x.ndim();
  add_hook(x.unbatched(), hook);
  return steal(py::cast(HookHandle{hook}));
}

const Family classes([](Binder& bind) {
  py::class_<Entry, std::shared_ptr<Entry>>(bind.module(), "Entry", "One entry of the tape, as `grad_fn` shows it.",
                                            py::is_final(), made_by_engine_only())
      .def("name", node_name, "The name that PyTorch would give this node.")
      .def("__repr__", [](const Entry& entry) { return "<" + node_name(entry) + ">"; })
      .def("_add_hook", add_rule_hook, py::arg("hook"),
           "Calls hook(grad_inputs, grad_outputs) after the rule; it may return new grad_inputs.")
      .def_property_readonly("is_function",
                             [](const Entry& entry) { return bool(entry.joint_rule.target<PythonRule>()); })
      .def_property_readonly("dtypes",
                             [](const Entry& entry) {
                               py::list dtypes;
                               for (const Entry::Output& output : entry.outputs)
                                 dtypes.append(wrap(Convert<DType>::to(output.signature.dtype)));
                               return dtypes;
                             })
      .def_readonly("declaration", &Entry::declaration, py::return_value_policy::reference)
      .def_readonly("op", &Entry::op)
      .def_readonly("formula", &Entry::formula)
      .def_readonly("sequence", &Entry::sequence)
      .def_readonly("saved_bytes", &Entry::saved_bytes)
      .def_property_readonly("next_functions",
                             [](const Entry& entry) {
                               py::list edges;
                               for (const Entry::Input& input : entry.inputs)
                                 edges.append(py::make_tuple(input.edge.entry, input.edge.output));
                               return py::tuple(edges);
                             })
      .def_property_readonly("variable",
                             [](const Entry& entry) {
                               if (!entry.leaf.defined())
                                 throw py::attribute_error("only an AccumulateGrad entry has a variable");
                               return wrap(Convert<Tensor>::to(entry.leaf));
                             })
      .def_property_readonly("saved_tensors", [](Entry& entry) {
        Tensors tensors;
        for (int slot = 0; slot < int(entry.saved.size()) || entry.has_released_saved; ++slot)
          tensors.push_back(entry.unpack(slot, true));
        return wrap(Convert<Tensors>::to(tensors));
      });

  py::class_<HookHandle>(bind.module(), "HookHandle", "Removes the hook that it was returned for.", py::is_final(),
                         made_by_engine_only())
      .def("remove", &HookHandle::remove)
      .def("__enter__", [](py::object self) { return self; })
      .def("__exit__", [](const HookHandle& handle, const py::args&) { handle.remove(); });

  bind.function("add_hook(input, hook)", "What `register_hook` does outside the transforms.",
                [](const Tensor& x, const Object& function) { return add_tensor_hook(x, function, false); });
  bind.method("register_post_accumulate_grad_hook(self, hook)", "Calls hook(self) whenever a pass has added to .grad.",
              [](const Tensor& x, const Object& function) {
                check(!entry_of(x), "post accumulate grad hooks cannot be registered on non-leaf tensors");
                return add_tensor_hook(x, function, true);
              });
});

}  // namespace

Tensors with_undefined(const OptionalTensors& tensors) {
  Tensors result;
  for (const OptionalTensor& tensor : tensors) result.push_back(tensor.value_or(Tensor()));
  return result;
}

Tensors gradients_in(PyObject* result, const char* op) {
  try {
    Tensors gradients = with_undefined(Convert<OptionalTensors>::from(result));
    for (Tensor& g : gradients)
      if (g.defined()) g = dense_gradient(Convert<Tensor>::to(g).get());
    return gradients;
  } catch (const WrongType&) {
    fail<TypeError>("the backward of ", op, " must return Tensors or None");
  }
}

Object Convert<std::shared_ptr<Entry>>::to(const std::shared_ptr<Entry>& entry) { return steal(py::cast(entry)); }

}  // namespace mg::python
