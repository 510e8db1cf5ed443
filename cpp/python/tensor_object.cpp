#include "python/tensor_object.h"

#include <structmember.h>

#include "ops/creation.h"
#include "ops/views.h"
#include "replay/recorder.h"

namespace mg::python {
namespace {

struct TensorObject {
  PyObject_HEAD PyObject* weak_references;
  Tensor tensor;
};

PyTypeObject *base_type = nullptr, *tensor_class = nullptr;

Tensor& tensor_in(PyObject* object) { return reinterpret_cast<TensorObject*>(object)->tensor; }

Object new_object(PyTypeObject* type, const Tensor& tensor) {
  Object object = Object::steal(type->tp_alloc(type, 0));
  new (&tensor_in(object.get())) Tensor(tensor);
  tensor.impl()->python_object = object.get();
  replay::Recorder::notice(tensor, true);
  return object;
}

// TensorBase.__new__(cls, data): an object of any subclass, on the memory of `data` and with no history.
PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject* data = nullptr;
  if (!PyArg_ParseTuple(args, "|O!", base_type, &data)) return nullptr;
  try {
    const Tensor tensor = data ? Convert<Tensor>::from(data).alias() : zeros({0}, default_dtype, Device::cpu);
    tensor.impl()->counts_writes = true;
    return new_object(type, tensor).release();
  } catch (const std::exception&) {
    return set_python_error(), nullptr;
  }
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  if (reinterpret_cast<TensorObject*>(self)->weak_references) PyObject_ClearWeakRefs(self);
  Tensor& tensor = tensor_in(self);
  if (tensor.impl()->python_object == self) tensor.impl()->python_object = nullptr;
  tensor.~Tensor();
  type->tp_free(self);
  Py_DECREF(type);
}

// Shows the collector the hooks and Function contexts that only this object keeps alive, since they often refer back
// to it. It looks a bounded way down the tape, so that collections stay cheap while a long one grows, and it allocates
// nothing, since it has no way to fail.
int traverse(PyObject* self, visitproc visit, void* arg) {
  constexpr int most_entries = 256;
  Py_VISIT(Py_TYPE(self));
  const Tensor& tensor = tensor_in(self);
  if (tensor.impl().use_count() != 1) return 0;

  int status = 0;
  const auto show = [&](const Object& object) { status = status ? status : visit(object.get(), arg); };
  const auto show_hooks = [&](const auto& hooks) {
    for (const auto& hook : hooks)
      if (auto* ours = dynamic_cast<PythonHook*>(hook.get()); ours && hook.use_count() == 1) show(ours->function);
  };
  show_hooks(tensor.history().leaf_hooks);

  // An entry is ours once every reference to it has been met.
  const Entry *owned[most_entries], *met[2 * most_entries];
  int owned_count = 0, met_count = 0;
  const auto meet = [&](const std::shared_ptr<Entry>& entry) {
    if (!entry || owned_count == most_entries || met_count == 2 * most_entries) return;
    if (entry.use_count() > 1) met[met_count++] = entry.get();
    if (entry.use_count() == 1 || std::count(met, met + met_count, entry.get()) == entry.use_count())
      owned[owned_count++] = entry.get();
  };
  meet(tensor.history().entry);
  for (int i = 0; i < owned_count; ++i) {
    const Entry& entry = *owned[i];
    if (const auto* rule = entry.joint_rule.target<PythonRule>()) show(rule->function);
    for (const Entry::Output& output : entry.outputs) show_hooks(output.hooks);
    for (const Entry::Input& input : entry.inputs) meet(input.edge.entry);
    for (const SavedTensor& saved : entry.saved) meet(saved.origin.entry);
  }
  return status;
}

}  // namespace

PyTypeObject* tensor_base() {
  if (base_type) return base_type;
  static PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET, sizeof(PyObject), READONLY}, {}};
  PyType_Slot slots[] = {{Py_tp_new, (void*)create},
                         {Py_tp_dealloc, (void*)destroy},
                         {Py_tp_traverse, (void*)traverse},
                         {Py_tp_members, members},
                         {Py_tp_doc, (void*)"The part of Tensor that is written in C++."},
                         {}};
  PyType_Spec spec{"minigrad._C.TensorBase", sizeof(TensorObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  return tensor_class = base_type = reinterpret_cast<PyTypeObject*>(Object::steal(PyType_FromSpec(&spec)).release());
}

Object as_subclass(const Tensor& x, const Object& type) {
  check<TypeError>(PyType_Check(type.get()) && PyType_IsSubtype((PyTypeObject*)type.get(), base_type),
                   "as_subclass: expected a subclass of Tensor");
  return new_object(reinterpret_cast<PyTypeObject*>(type.get()), view(x, x.shape()));
}

void set_tensor_class(Object type) {
  check<TypeError>(PyType_Check(type.get()) && PyType_IsSubtype((PyTypeObject*)type.get(), base_type),
                   "expected a subclass of TensorBase");
  tensor_class = reinterpret_cast<PyTypeObject*>(type.release());
}

bool is_plain_tensor(PyObject* object) { return Py_TYPE(object) == tensor_class; }
bool is_tensor(PyObject* object) { return Py_TYPE(object) == tensor_class || PyObject_TypeCheck(object, base_type); }

Tensor Convert<Tensor>::from(PyObject* object) {
  if (!is_tensor(object)) throw WrongType{};
  replay::Recorder::notice(tensor_in(object), false);
  return tensor_in(object);
}

Object Convert<Tensor>::to(const Tensor& tensor) {
  if (!tensor.defined()) return Object::borrow(Py_None);
  check(tensor.ndim() <= max_visible_dims, "minigrad supports at most 8 dimensions");
  // An object that is being destroyed can still run code, such as a weak reference's callback, that asks for it.
  PyObject* existing = static_cast<PyObject*>(tensor.impl()->python_object);
  return existing && Py_REFCNT(existing) > 0 ? Object::borrow(existing) : new_object(tensor_class, tensor);
}

Tensor PythonHook::call(const Tensor& gradient) {
  if (replay::Recorder* recorder = replay::Recorder::current()) recorder->refuse("runs a tensor's hook");
  const Object callable = function;  // the hook may remove itself
  const Object result = Object::steal(PyObject_CallOneArg(callable.get(), Convert<Tensor>::to(gradient).get()));
  if (result.get() == Py_None) return {};
  check<TypeError>(is_tensor(result.get()), "a hook must return a Tensor or None, not ",
                   Py_TYPE(result.get())->tp_name);
  return dense_gradient(result.get());
}

Tensor assigned_to(const Tensor& owner, const char* attribute, const Object& value) {
  check<TypeError>(is_tensor(value.get()), attribute, " must be a Tensor, not ", Py_TYPE(value.get())->tp_name);
  if (!is_plain_tensor(value.get()))
    Object::steal(
        PyObject_CallMethod(value.get(), "_before_assignment", "Os", Convert<Tensor>::to(owner).get(), attribute));
  return Convert<Tensor>::from(value.get());
}

Tensor dense_gradient(PyObject* gradient) {
  if (is_plain_tensor(gradient)) return Convert<Tensor>::from(gradient);
  const Object engine = Object::steal(PyImport_ImportModule("minigrad.autograd.engine"));
  return Convert<Tensor>::from(Object::steal(PyObject_CallMethod(engine.get(), "_dense", "(O)", gradient)).get());
}

}  // namespace mg::python
