// `_C.Scoped`, which wraps a function of the Python package so that its calls are scopes. While nothing listens, it
// passes a call straight on, which a wrapper written in Python could not do as cheaply.
#include <structmember.h>

#include "python/binder.h"
#include "python/pybind.h"
#include "python/scopes.h"
#include "python/signature.h"

namespace mg::python {
namespace {

struct Scoped {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject *function, *kind, *attributes, *weak_references;
  bool is_module;
  bool is_op;  // then it takes the keywords that all ops share, and a subclass may take it over
};

Scoped& scoped(PyObject* self) { return *reinterpret_cast<Scoped*>(self); }

PyObject* call_with_shared_keywords(PyObject* self, const PythonCall& call) {
  PyObject* const function = scoped(self).function;
  const std::string name = py::str(py::handle(function).attr("__name__"));
  py::dict kwargs;
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(call.keywords); ++k) {
    const std::string given = py::handle(PyTuple_GET_ITEM(call.keywords, k)).cast<std::string>();
    const py::str keyword = std::string(usual_spelling(given));
    if (is_ignorable_keyword(name, given, call.args[call.count + k])) continue;
    if (const auto result = given == "out" ? call_in_other_form(self, call) : std::nullopt) return *result;
    check<TypeError>(!kwargs.contains(keyword), name, "() got multiple values for argument '", std::string(keyword),
                     "'");
    kwargs[keyword] = py::handle(call.args[call.count + k]);
  }
  return PyObject_VectorcallDict(function, call.args, call.count, kwargs.ptr());
}

// Arguments are checked only once a call has failed, so that a good one pays nothing.
PyObject* after_failure(PyObject* self, const PythonCall& call) {
  if (!PyErr_ExceptionMatches(PyExc_AttributeError) && !PyErr_ExceptionMatches(PyExc_TypeError)) return nullptr;
  py::error_already_set error;
  if (has_stand_in_for_tensor(call)) return hand_to_overrides(self, call);
  const Py_ssize_t total = call.count + (call.keywords ? PyTuple_GET_SIZE(call.keywords) : 0);
  const py::object culprit = py::getattr(error.value(), "obj", py::handle(self));
  if (!is_tensor(culprit.ptr()) && std::count(call.args, call.args + total, culprit.ptr()))
    fail<TypeError>(std::string(py::str(py::handle(self).attr("__name__"))), "() expects a Tensor, not ",
                    Py_TYPE(culprit.ptr())->tp_name);
  return error.restore(), nullptr;
}

// Calling a module that has no hooks is just `forward`, and a small net would notice a Python frame in between.
bool has_no_hooks(PyObject* module) {
  static PyObject* const name = PyUnicode_InternFromString("_hooked");
  return Object::steal(PyObject_GetAttr(module, name)).get() == Py_False;
}

// The call's result if minigrad/_dtype_support.py takes it over, and otherwise an empty object.
Object divert_for_dtypes(PyObject* function, const PythonCall& call) {
  bool has_complex = false, has_16_bits = false;
  for (Py_ssize_t i = 0, total = call.count + (call.keywords ? PyTuple_GET_SIZE(call.keywords) : 0); i < total; ++i) {
    if (!is_tensor(call.args[i])) continue;
    const DType dtype = Convert<Tensor>::from(call.args[i]).dtype();
    has_complex |= is_complex(dtype), has_16_bits |= is_16_bit_float(dtype);
  }
  if (!has_complex && !has_16_bits) return {};
  static const py::handle choose =
      py::object(py::module_::import("minigrad._dtype_support").attr("stand_in")).release();
  const py::object stand_in = choose(py::handle(function), has_complex);
  if (stand_in.is_none()) return {};
  return Object::steal(PyObject_Vectorcall(stand_in.ptr(), call.args, call.count, call.keywords));
}

PyObject* call_scoped(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) try {
  const Scoped& wrapper = scoped(self);
  const PythonCall call{nullptr, args, PyVectorcall_NARGS(flags), keywords};
  if (may_be_diverted()) [[unlikely]]
    if (Object result = divert(PyUnicode_AsUTF8(wrapper.kind), self, wrapper.is_op, call); result.get())
      return result.release();
  if (static PyObject* const forward = PyUnicode_InternFromString("forward");
      wrapper.is_module && call.count > 0 && has_no_hooks(args[0]))
    return PyObject_VectorcallMethod(forward, args, call.count, keywords);
  if (Object result = wrapper.is_op ? divert_for_dtypes(self, call) : Object(); result.get()) return result.release();
  if (wrapper.is_op && keywords && has_shared_keyword(keywords)) return call_with_shared_keywords(self, call);
  PyObject* const result = PyObject_Vectorcall(wrapper.function, args, flags, keywords);
  return result || !wrapper.is_op ? result : after_failure(self, call);
} catch (const std::exception&) {
  return set_python_error(), nullptr;
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject *function, *kind;
  if (!PyArg_ParseTuple(args, "OU", &function, &kind)) return nullptr;
  PyObject* const self = type->tp_alloc(type, 0);
  if (!self) return nullptr;
  Scoped& wrapper = scoped(self);
  wrapper.vectorcall = call_scoped, wrapper.function = Py_NewRef(function), wrapper.kind = Py_NewRef(kind);
  wrapper.is_module = PyUnicode_CompareWithASCIIString(kind, "module") == 0;
  wrapper.is_op = PyUnicode_CompareWithASCIIString(kind, "composed") == 0;
  return self;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(scoped(self).function);
  Py_VISIT(scoped(self).attributes);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  if (scoped(self).weak_references) PyObject_ClearWeakRefs(self);
  for (PyObject* held : {scoped(self).function, scoped(self).kind, scoped(self).attributes}) Py_XDECREF(held);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject*) {
  return instance ? PyMethod_New(self, instance) : Py_NewRef(self);
}

const Family scoped_functions([](Binder& bind) {
  static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Scoped, vectorcall), READONLY},
                                  {"__dictoffset__", T_PYSSIZET, offsetof(Scoped, attributes), READONLY},
                                  {"__weaklistoffset__", T_PYSSIZET, offsetof(Scoped, weak_references), READONLY},
                                  {}};
  static PyGetSetDef attributes[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {}};
  // It is pickled by name, and shown, as its function would be.
  static PyMethodDef methods[] = {
      {"__reduce__", [](PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); },
       METH_NOARGS},
      {}};
  PyType_Slot slots[] = {{Py_tp_new, (void*)create},
                         {Py_tp_dealloc, (void*)destroy},
                         {Py_tp_traverse, (void*)traverse},
                         {Py_tp_call, (void*)PyVectorcall_Call},
                         {Py_tp_descr_get, (void*)bind_to},
                         {Py_tp_repr, (void*)+[](PyObject* self) { return PyObject_Repr(scoped(self).function); }},
                         {Py_tp_members, members},
                         {Py_tp_getset, attributes},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec{"minigrad._C.Scoped", sizeof(Scoped), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE,
                   slots};
  py::handle(bind.module()).attr("Scoped") = wrap(Object::steal(PyType_FromSpec(&spec)));
});

}  // namespace
}  // namespace mg::python
