// The seams that minigrad/study is built on: watching the tape, and running backward one entry at a time.
#include "autograd/backward.h"
#include "autograd/grad_mode.h"
#include "autograd/history.h"
#include "ops/creation.h"
#include "ops/reductions.h"
#include "python/entry_object.h"
#include "python/registry.h"

namespace mg::python {
namespace {

template <class... Types>
Object call_method(const Object& object, const char* name, const Types&... arguments) {
  const Object method = Object::steal(PyObject_GetAttrString(object.get(), name));
  return Object::steal(PyObject_CallFunctionObjArgs(method.get(), Convert<Types>::to(arguments).get()..., nullptr));
}

// Passes each report on to the method of the same name of a Python object; see minigrad/autograd/observers.py.
struct PythonObserver : Observer {
  explicit PythonObserver(Object object) : object(std::move(object)) {}

  std::string source() override { return Convert<std::string>::from(call_method(object, "source").get()); }

  void recorded(const std::shared_ptr<Entry>& entry, TensorList inputs, TensorList outputs,
                Arguments options) override {
    const Object watcher =
        call_method(object, "recorded", entry, Tensors(inputs.begin(), inputs.end()),
                    Tensors(outputs.begin(), outputs.end()), std::vector<Value>(options.begin(), options.end()));
    if (watcher.get() != Py_None) entry->watcher = std::make_shared<PythonObserver>(watcher);
  }

  void saved(const Entry& entry) override { call_method(object, "saved", entry.saved_bytes); }

  void before_step(const BackwardStep& step) override {
    if (!step.entry->leaf.defined()) call_method(object, "before_step", step.entry);
  }

  void after_step(const BackwardStep& step, const BackwardPass& pass) override {
    if (step.entry->leaf.defined()) return;
    call_method(object, "after_step", step.entry, pass.number(), pass.has_targets(), step.grad_outputs,
                step.grad_inputs);
  }

  const Object object;
};

void set_observer(const Object& recorder, bool is_on) {
  // Never freed: a report may still be on its way to an observer that has just been turned off.
  static PythonObserver* latest = nullptr;
  if (!latest || latest->object.get() != recorder.get()) latest = new PythonObserver(recorder);
  observer = is_on ? latest : nullptr;
}

// One pass over the elements, unseen by any interceptor. Large finite elements can also give false.
bool has_finite_sum(const Tensor& x) {
  if (x.dtype() == DType::int64 || x.dtype() == DType::boolean) return true;
  const InterceptorScope unseen(nullptr);
  const GradMode unrecorded(false);
  return is_floating(x.dtype()) && std::isfinite(item(sum(x)).as<double>());
}

// A pass that Python steps through. It frees nothing and fills no leaf's `.grad` until it is finished.
struct SteppedPass {
  static constexpr auto capsule_name = "minigrad.SteppedPass";

  static SteppedPass& in(const Object& capsule) {
    if (!PyCapsule_IsValid(capsule.get(), capsule_name)) fail<TypeError>("expected what start_pass returned");
    return *static_cast<SteppedPass*>(PyCapsule_GetPointer(capsule.get(), capsule_name));
  }

  std::shared_ptr<Entry> next_entry() const {
    return pass.is_done() || pass.next_entry()->leaf.defined() ? nullptr : pass.next_entry();
  }

  void step() {
    if (next_entry()) visited.push_back(pass.step().entry);
  }

  void finish(bool retain_graph) {
    while (!pass.is_done()) visited.push_back(pass.step().entry);
    for (const std::shared_ptr<Entry>& entry : std::exchange(visited, {}))
      if (!retain_graph) entry->release_saved();
  }

  BackwardPass pass;
  std::vector<std::shared_ptr<Entry>> visited;
};

Object start_pass(const Tensor& root, const OptionalTensor& gradient, bool create_graph, bool accumulate) {
  const BackwardOptions options{
      .retain_graph = true, .create_graph = create_graph, .accumulate = accumulate, .leaves_last = true};
  auto* stepped = new SteppedPass{BackwardPass({root}, {gradient.value_or(Tensor())}, options)};
  return Object::steal(PyCapsule_New(stepped, SteppedPass::capsule_name, [](PyObject* capsule) {
    delete static_cast<SteppedPass*>(PyCapsule_GetPointer(capsule, SteppedPass::capsule_name));
  }));
}

const Family study([](Binder& bind) {
  bind.function("set_observer(recorder, is_on)", "Has the recorder hear of this thread's entries and backward steps.",
                set_observer);
  bind.function("has_finite_sum(input)", "True only if no element is NaN or infinite.", has_finite_sum);
  bind.function("edge_of(input)", "The entry that a tensor's gradient goes to, and which of its results that is.",
                [](const Tensor& x) {
                  const Edge edge = edge_of(x);
                  return std::tuple{edge.entry, int64_t{edge.output}};
                });

  bind.function("start_pass(root, gradient, create_graph, accumulate)", "A backward pass that has taken no step yet.",
                start_pass);
  bind.function("next_in_pass(backward)", "The entry whose turn is next, or None if only leaves are left.",
                [](const Object& backward) { return SteppedPass::in(backward).next_entry(); });
  bind.function("step_pass(backward)", "Differentiates the next entry, if there is one.",
                [](const Object& backward) { SteppedPass::in(backward).step(); });
  bind.function("finish_pass(backward, retain_graph)", "Fills the leaves' gradients, and frees the saved tensors.",
                [](const Object& backward, bool retain_graph) { SteppedPass::in(backward).finish(retain_graph); });
});

}  // namespace
}  // namespace mg::python
