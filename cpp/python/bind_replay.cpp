// What minigrad/replay is built on: the recorder, plans, and a quick description of a call's arguments.
#include <pybind11/stl.h>

#include "autograd/grad_mode.h"
#include "autograd/observer.h"
#include "kernels/settings.h"
#include "ops/creation.h"
#include "python/binder.h"
#include "python/pybind.h"
#include "python/watch.h"
#include "replay/plan.h"
#include "replay/recorder.h"
#include "seam/interceptor.h"

namespace mg::python {
namespace {

using replay::Plan, replay::Recorder;

Tensors tensors_in(const py::handle sequence) { return Convert<Tensors>::from(sequence.ptr()); }

// Splits a nest into its tensors, the objects that count by their identity, and bytes that stand for all the rest.
struct CallReader {
  void add(const auto&... values) { (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...); }

  void add_text(PyObject* text) {
    const int64_t bytes = PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text);
    add(bytes, int(PyUnicode_KIND(text)));
    key.append(static_cast<const char*>(PyUnicode_DATA(text)), bytes);
  }

  void read(PyObject* x, int depth) {
    constexpr int deepest = 64;
    check<ValueError>(depth < deepest, "replay: the arguments are nested more than 64 deep");
    add(Py_TYPE(x));
    int overflows = 0;
    if (is_tensor(x)) {
      const Tensor tensor = Convert<Tensor>::from(x);
      add(tensor.dtype(), tensor.ndim());
      for (int64_t size : tensor.shape()) add(size);
      tensors.append(x);
      if (!is_plain_tensor(x)) objects.append(x);
    } else if (PyList_Check(x) || PyTuple_Check(x)) {
      add(PySequence_Fast_GET_SIZE(x));
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(x); ++i) read(PySequence_Fast_GET_ITEM(x, i), depth + 1);
    } else if (PyDict_Check(x)) {
      add(PyDict_GET_SIZE(x));
      PyObject *name, *value;
      for (Py_ssize_t i = 0; PyDict_Next(x, &i, &name, &value);) read(name, depth + 1), read(value, depth + 1);
    } else if (PyFloat_Check(x)) {
      add(PyFloat_AS_DOUBLE(x));
    } else if (const long long n = PyLong_Check(x) ? PyLong_AsLongLongAndOverflow(x, &overflows) : 0;
               PyLong_Check(x) && !overflows) {
      add(n);
    } else if (PyUnicode_Check(x)) {
      add_text(x);
    } else if (overflows || PyComplex_Check(x) || PySlice_Check(x) || PyRange_Check(x) ||
               (PyNumber_Check(x) && PyObject_CheckBuffer(x) && !PySequence_Check(x))) {  // the last: a NumPy scalar
      add_text(Object::steal(PyObject_Repr(x)).get());
    } else if (x != Py_None) {
      add(x);
      objects.append(x);
    }
  }

  std::string key;
  py::list tensors, objects;
};

Object describe_call(const Object& args, const Object& kwargs) {
  if (observer || saving_hook || kernels::launch_observer) return Object::borrow(Py_None);
  CallReader arguments;
  arguments.key.reserve(256);
  for (const Interceptor* next = interceptor; next; next = next->below) {
    const py::handle listener(static_cast<PyObject*>(next->python_object));
    const py::object setting = listener ? listener.attr("setting")() : py::none();
    if (setting.is_none()) return Object::borrow(Py_None);
    arguments.add_text(py::repr(setting).ptr());
  }
  static_assert(std::has_unique_object_representations_v<kernels::Settings>);
  arguments.add(grad_enabled, default_dtype, default_device, kernels::settings);
  arguments.read(args.get(), 0), arguments.read(kwargs.get(), 0);
  return steal(py::make_tuple(py::bytes(arguments.key), arguments.tensors, arguments.objects));
}

Object run_plan(const Object& plan, const Object& watch, const Object& arguments, bool is_timed) {
  if (!py::handle(watch.get()).cast<Watch&>().holds()) return Object::borrow(Py_None);
  return Convert<std::optional<Tensors>>::to(
      py::handle(plan.get()).cast<Plan&>().run(Convert<Tensors>::from(arguments.get()), is_timed));
}

void call_on_host(const std::string& name, const Object& function, const Tensors& tensors, const Object& owner) {
  const auto call = [function](const Tensors& given) {
    Object::steal(PyObject_CallObject(function.get(), Convert<Tensors>::to(given).get()));
  };
  kernels::call_on_host({name, call, owner.get() == Py_None ? nullptr : owner.get()}, tensors);
}

void bind_recorder(py::module_& module) {
  py::class_<Recorder>(module, "Recorder", "Records this thread's kernels. See cpp/replay/recorder.h.")
      .def(py::init([](const py::list& arguments, const py::function& line, const py::function& refuse) {
             return std::make_unique<Recorder>(
                 tensors_in(arguments), Recorder::Listener{[line] { return line().cast<int>(); },
                                                           [refuse](const std::string& reason) { refuse(reason); }});
           }),
           py::arg("arguments"), py::arg("line"), py::arg("refuse"))
      .def("stop", &Recorder::stop)
      .def("had_company", &Recorder::had_company)
      .def("pin_offsets", &Recorder::pin_offsets)
      .def("refuse", &Recorder::refuse, py::arg("reason"))
      .def(
          "finish",
          [](Recorder& self, const py::list& results, const py::list& named) -> py::object {
            const Tensors outputs = tensors_in(results);
            self.stop();
            for (const Tensor& x : tensors_in(named)) self.pin(x);
            std::optional<replay::Trace> trace = self.finish(outputs);
            return trace ? py::cast(std::make_unique<Plan>(std::move(*trace))) : py::none();
          },
          py::arg("results"), py::arg("named"));
}

void bind_plan(py::module_& module) {
  py::class_<Plan>(module, "Plan", "A recorded call. See cpp/replay/plan.h.", made_by_engine_only())
      .def(
          "change",
          [](Plan& self, const py::list& arguments) {
            const char* change = self.change(tensors_in(arguments));
            return std::string(change ? change : "");
          },
          py::arg("arguments"))
      .def(
          "difference", [](const Plan& self, const py::object& newer) { return self.difference(newer.cast<Plan&>()); },
          py::arg("newer"))
      .def("improve", &Plan::improve)
      .def("arena_bytes", &Plan::arena_bytes)
      .def("kept_bytes", &Plan::kept_bytes)
      .def("rows", [](const Plan& self) {
        std::vector<std::tuple<std::string, std::string, int, double>> rows;
        for (const Plan::Row& row : self.rows()) rows.emplace_back(row.name, row.note, row.line, row.seconds);
        return rows;
      });
}

const Family replays([](Binder& bind) {
  py::module_ module = py::reinterpret_borrow<py::module_>(bind.module());
  bind_recorder(module), bind_plan(module), bind_watch(module);
  bind.function("describe_call(args, kwargs)",
                "A key for the call, its tensors and its other objects. None while anything else watches this thread.",
                describe_call);
  bind.function("run_plan(plan, watch, arguments, is_timed)", "The results, or None if anything has changed.",
                run_plan);
  bind.function("call_on_host(name, function, tensors, owner)", "See minigrad/_deferred.py.", call_on_host);
  bind.function("is_recording()", "Whether `minigrad.replay` is recording this thread's kernels.",
                [] { return Recorder::current() != nullptr; });
  bind.function("refuse_replay(reason)", "Says what the running function does that a replay could not.",
                [](const std::string& reason) {
                  if (Recorder* recorder = Recorder::current()) recorder->refuse(reason);
                });
});

}  // namespace
}  // namespace mg::python
