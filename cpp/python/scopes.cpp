#include "python/scopes.h"

#include "python/pybind.h"
#include "python/registry.h"

namespace mg::python {
namespace {

thread_local constinit bool hears_scopes = true, hears_subclasses = true;
thread_local constinit PyObject* already_in_scope = nullptr;  // the function whose next call goes straight through

template <class T>
struct Setting {
  Setting(T& variable, T value) : variable(variable), outer(std::exchange(variable, value)) {}
  ~Setting() { variable = outer; }
  T& variable;
  T outer;
};

// Tells a Python object of each primitive, if it has the methods for that.
struct PythonInterceptor : Interceptor {
  explicit PythonInterceptor(py::object held)
      : object(std::move(held)), hears_ops(py::bool_(object.attr("hears_ops"))) {
    python_object = object.ptr();
    opens_fused_ops = py::bool_(object.attr("opens_fused_ops"));
  }

  Value call(const Op& op, Arguments arguments) override {
    if (!hears_ops || !hears_scopes) return op.dispatch(arguments);
    const auto tell = [&](const char* method, Object what) {
      const Setting paused(hears_scopes, false);
      object.attr(method)(py::cast(&op, py::return_value_policy::reference), wrap(what));
    };
    tell("before_op", Convert<std::vector<Value>>::to({arguments.begin(), arguments.end()}));
    Value result = op.dispatch(arguments);
    tell("after_op", Convert<Value>::to(result));
    return result;
  }

  py::object object;
  bool hears_ops;
};

void push_interceptor(py::object object) {
  auto* pushed = new PythonInterceptor(std::move(object));
  pushed->below = std::exchange(interceptor, pushed);
}

// It need not be on top, since a `with` block and a switch may overlap.
void remove_interceptor(const py::handle object) {
  Interceptor** link = &interceptor;
  while (*link && (*link)->python_object != object.ptr()) link = &(*link)->below;
  check(*link, "the interceptor is not on this thread's stack");
  const std::unique_ptr<Interceptor> removed(std::exchange(*link, (*link)->below));
}

py::tuple positional(const PythonCall& call) {
  py::tuple args(call.count + bool(call.self));
  if (call.self) args[0] = py::handle(call.self);
  for (Py_ssize_t i = 0; i < call.count; ++i) args[i + bool(call.self)] = py::handle(call.args[i]);
  return args;
}

py::dict named(const PythonCall& call) {
  py::dict kwargs;
  for (Py_ssize_t k = 0; call.keywords && k < PyTuple_GET_SIZE(call.keywords); ++k)
    kwargs[PyTuple_GET_ITEM(call.keywords, k)] = py::handle(call.args[call.count + k]);
  return kwargs;
}

// Whether the type has a `__torch_function__` other than the one that opts out.
bool overrides(PyObject* object) {
  static PyObject* const name = PyUnicode_InternFromString("__torch_function__");
  static PyObject* const disabled = seam_function("disabled_torch_function").release();
  PyObject* const found = is_plain_tensor(object) ? nullptr : _PyType_Lookup(Py_TYPE(object), name);
  return found && found != disabled;
}

// The engine has no such device. A call that names it fails, and is then handed to minigrad/_meta.py.
bool is_meta_device(PyObject* object) {
  const bool may_name_device = PyUnicode_Check(object) || std::string_view(Py_TYPE(object)->tp_name) == "device";
  return may_name_device && py::str(py::handle(object)).equal(py::str("meta"));
}

// As in PyTorch, it looks one level into lists and tuples.
bool any_argument(const PythonCall& call, bool (*test)(PyObject*)) {
  const auto holds = [&](PyObject* argument) {
    if (!PyList_Check(argument) && !PyTuple_Check(argument)) return test(argument);
    PyObject** const items = PySequence_Fast_ITEMS(argument);
    return std::any_of(items, items + PySequence_Fast_GET_SIZE(argument), test);
  };
  const Py_ssize_t total = call.count + (call.keywords ? PyTuple_GET_SIZE(call.keywords) : 0);
  return hears_subclasses && ((call.self && holds(call.self)) || std::any_of(call.args, call.args + total, holds));
}

// An interceptor may ask for only some scopes: ops by their names, and the others by their kind.
bool wants_scope(PyObject* listener, std::string_view kind, PyObject* function, bool is_below_transform) {
  static PyObject *const hears_only = PyUnicode_InternFromString("hears_only"), *const name =
                                                                                    PyUnicode_InternFromString(
                                                                                        "__name__");
  const py::object wanted = py::handle(listener).attr(hears_only);
  if (wanted.is_none()) return !is_below_transform;  // it could not look at the tensors, and hears of their ops instead
  const py::object key =
      kind == "bound" || kind == "composed" ? py::object(py::handle(function).attr(name)) : py::str(kind);
  return PySequence_Contains(wanted.ptr(), key.ptr()) == 1;
}

const Family scopes([](Binder& bind) {
  py::module_ module = py::reinterpret_borrow<py::module_>(bind.module());
  module.def("push_interceptor", push_interceptor).def("remove_interceptor", remove_interceptor);
  module.def("hear_scopes", [](bool hears) { return std::exchange(hears_scopes, hears); });
  module.def("hear_subclasses", [](bool hears) { return std::exchange(hears_subclasses, hears); });
  module.def("note_subclass", [] { has_subclasses = true; });
  module.def("call_in_scope", [](const py::handle function, const py::tuple& args, const py::dict& kwargs) {
    const Setting resumed(hears_scopes, true);
    const Setting direct(already_in_scope, function.ptr());
    return wrap(Object::steal(PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr())));
  });
});

}  // namespace

Object seam_function(const char* name) { return steal(py::module_::import("minigrad._seam").attr(name)); }

Object divert(const char* kind, PyObject* function, bool is_overridable, const PythonCall& call) {
  if (already_in_scope == function) return already_in_scope = nullptr, Object();
  if (is_overridable && has_subclasses && any_argument(call, overrides))
    return Object::steal(hand_to_overrides(function, call));
  if (!hears_scopes) return {};
  py::object listeners;
  bool is_below_transform = false;
  for (const Interceptor* next = interceptor; next; next = next->below) {
    is_below_transform |= next->is_transform;
    if (!next->python_object ||
        !wants_scope(static_cast<PyObject*>(next->python_object), kind, function, is_below_transform))
      continue;
    if (!listeners) listeners = py::list();
    PyList_Append(listeners.ptr(), static_cast<PyObject*>(next->python_object));
  }
  if (!listeners) return {};
  static const py::handle open_scope = seam_function("open_scope").release();
  const Setting paused(hears_scopes, false);
  return steal(open_scope(listeners, kind, py::handle(function), positional(call), named(call)));
}

std::optional<PyObject*> call_in_other_form(PyObject* function, const PythonCall& call) noexcept try {
  const py::module_ forms = py::module_::import("minigrad.ops.calling_forms");
  py::object result = forms.attr("call_in_other_form")(py::handle(function), positional(call), named(call));
  if (result.ptr() == Py_NotImplemented) return {};
  return result.release().ptr();
} catch (const std::exception&) {
  return set_python_error(), nullptr;
}

bool has_stand_in_for_tensor(const PythonCall& call) {
  return any_argument(
      call, [](PyObject* object) { return (!is_tensor(object) && overrides(object)) || is_meta_device(object); });
}

PyObject* hand_to_overrides(PyObject* function, const PythonCall& call) noexcept try {
  if (any_argument(call, is_meta_device)) {
    const py::object create = py::module_::import("minigrad._meta").attr("create");
    return create(py::handle(function), positional(call), named(call)).release().ptr();
  }
  static const py::handle hand_over = seam_function("hand_to_overrides").release();
  return hand_over(py::handle(function), positional(call), named(call)).release().ptr();
} catch (const std::exception&) {
  return set_python_error(), nullptr;
}

}  // namespace mg::python
