#include "python/binder.h"

#include <array>

#include "python/scopes.h"
#include "python/signature.h"
#include "python/tensor_object.h"

namespace mg::python {
namespace {

// One function, method or property accessor. These live as long as the process.
struct Binding {
  std::string kind, name, text, doc;
  Callable callable;
  PyMethodDef definition{};
  PyObject* object = nullptr;                     // what Python calls
  bool is_overridable = false;                    // by a subclass of Tensor
  std::unique_ptr<CallSignature> signature = {};  // parsed on first use, which keeps the import quick
};

constexpr size_t max_bindings = 1024;
std::vector<Binding*>& bindings = *new std::vector<Binding*>;

PyObject* call(Binding& binding, PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  PyObject* slots[max_parameters];
  Object packed;
  int position = -1;
  bool is_matching = false;
  const auto in_other_form = [&] {
    const bool is_op =
        binding.object && (!binding.name.starts_with("__") || binding.name == "__rtruediv__" || keywords);
    return is_op ? call_in_other_form(binding.object, {self, args, count, keywords}) : std::nullopt;
  };
  try {
    if (may_be_diverted() && binding.object) [[unlikely]]
      if (Object result = divert("bound", binding.object, binding.is_overridable, {self, args, count, keywords});
          result.get())
        return result.release();
    if (!binding.signature) [[unlikely]] {
      auto parsed =
          std::make_unique<CallSignature>(binding.text);  // runs Python code, so another thread may get in first
      if (!binding.signature) binding.signature = std::move(parsed);
    }
    is_matching = true;
    packed = binding.signature->match(self, args, count, keywords, slots);
    is_matching = false;
    return binding.callable.call(slots, position).release();
  } catch (const WrongType&) {
    if (const PythonCall made{self, args, count, keywords}; binding.is_overridable && has_stand_in_for_tensor(made))
      return hand_to_overrides(binding.object, made);
    if (const auto result = in_other_form()) return *result;
    if (position < 0)
      return PyErr_Format(PyExc_TypeError, "%s(): an argument has the wrong type", binding.name.c_str());
    if (binding.name.starts_with("__") && !binding.name.ends_with("item__") && position == 1)
      return Py_NewRef(Py_NotImplemented);
    return PyErr_Format(PyExc_TypeError, "%s(): argument '%s' must be %s, not %s", binding.name.c_str(),
                        binding.signature->parameter_name(position).c_str(),
                        binding.callable.annotations[position]().c_str(), Py_TYPE(slots[position])->tp_name);
  } catch (const std::exception&) {
    if (const auto result = is_matching ? in_other_form() : std::nullopt) return *result;
    return set_python_error(), nullptr;
  }
}

// A built-in function carries no data of its own, so each binding gets its own tiny entry point.
template <size_t index>
PyObject* entry_point(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return call(*bindings[index], PyModule_CheckExact(self) ? nullptr : self, args, count, keywords);
}

constexpr auto entry_points = []<size_t... index>(std::index_sequence<index...>) {
  return std::array<decltype(&entry_point<0>), max_bindings>{&entry_point<index>...};
}(std::make_index_sequence<max_bindings>{});

Binding& add_binding(const char* kind, const std::string& text, const std::string& doc, const Callable& callable) {
  check(bindings.size() < max_bindings && callable.annotations.size() <= max_parameters,
        "too many bindings or parameters");
  Binding& binding = *bindings.emplace_back(new Binding{kind, text.substr(0, text.find('(')), text, doc, callable});
  binding.definition = {binding.name.c_str(), (PyCFunction)(void*)entry_points[bindings.size() - 1],
                        METH_FASTCALL | METH_KEYWORDS, binding.doc.c_str()};
  return binding;
}

void set_attribute(void* owner, const std::string& name, PyObject* value) {
  if (PyObject_SetAttrString(static_cast<PyObject*>(owner), name.c_str(), value) < 0) throw_python_error();
}

// Python reads a built-in's signature from a docstring of this form.
std::string with_signature(const std::string& text, const char* doc) { return text + "\n--\n\n" + doc; }

struct Property {
  Binding *get, *set;
  PyGetSetDef definition{};
};

PyObject* get_property(PyObject* self, void* property) {
  return call(*static_cast<Property*>(property)->get, self, nullptr, 0, nullptr);
}

int set_property(PyObject* self, PyObject* value, void* property) {
  if (!value) value = Py_None;  // `del x.grad`
  PyObject* result = call(*static_cast<Property*>(property)->set, self, &value, 1, nullptr);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

auto describe_bindings() {
  std::vector<std::tuple<std::string, std::string, std::vector<std::string>>> rows;
  for (const Binding* binding : bindings) {
    std::vector<std::string> annotations;
    for (const auto annotation : binding->callable.annotations) annotations.push_back(annotation());
    rows.emplace_back(binding->kind, binding->text, annotations);
  }
  return rows;
}

}  // namespace

Binder::Binder(PyObject* module) : module_(module) {
  set_attribute(module, "TensorBase", reinterpret_cast<PyObject*>(tensor_base()));
  set_attribute(module, "__all__", Object::steal(PyList_New(0)).get());
  function("describe_bindings()", "The kind, signature and types of each binding, from which the stubs are written.",
           describe_bindings);
}

void Binder::function(const std::string& signature, const char* doc, const Callable& callable) {
  Binding& binding = add_binding("function", signature, with_signature(signature, doc), callable);
  const Object module_name = Object::steal(PyModule_GetNameObject(module_));
  binding.object = Object::steal(PyCFunction_NewEx(&binding.definition, module_, module_name.get())).release();
  set_attribute(module_, binding.name, binding.object);
}

void Binder::package_op(const std::string& signature, const char* doc, const Callable& callable) {
  function(signature, doc, callable);
  bindings.back()->is_overridable = true;
}

void Binder::method(const std::string& signature, const char* doc, const Callable& callable) {
  const std::string text =
      signature.substr(0, signature.find('(')) + "(self" + signature.substr(signature.find_first_of(",)"));
  Binding& binding =
      add_binding("method", text, with_signature(std::string(text).insert(text.find('(') + 1, "$"), doc), callable);
  binding.is_overridable = true;
  binding.object = Object::steal(PyDescr_NewMethod(tensor_base(), &binding.definition)).release();
  set_attribute(tensor_base(), binding.name, binding.object);
}

void Binder::op(const std::string& signature, const char* doc, const Callable& callable) {
  package_op(signature, doc, callable);
  method(signature, doc, callable);
  export_name(bindings.back()->name);
}

void Binder::export_name(const std::string& name) {
  const Object names = Object::steal(PyObject_GetAttrString(module_, "__all__"));
  if (PyList_Append(names.get(), Convert<std::string>::to(name).get()) < 0) throw_python_error();
}

void Binder::property(const std::string& name, const char* doc, const Callable& get, std::optional<Callable> set) {
  auto* property = new Property{&add_binding("getter", name + "(self)", doc, get),
                                set ? &add_binding("setter", name + "(self, value)", doc, *set) : nullptr};
  property->definition = {property->get->name.c_str(), get_property, set ? set_property : nullptr,
                          property->get->doc.c_str(), property};
  const Object descriptor = Object::steal(PyDescr_NewGetSet(tensor_base(), &property->definition));
  set_attribute(tensor_base(), name, descriptor.get());
  // A getter that computes a tensor, such as `.data`, is an op like any other to interceptors and subclasses.
  if (get.annotations.back()() != "Tensor") return;
  property->get->object = Object::steal(PyObject_GetAttrString(descriptor.get(), "__get__")).release();
  property->get->is_overridable = true;
}

std::vector<void (*)(Binder&)>& Family::all() {
  static std::vector<void (*)(Binder&)> families;
  return families;
}

}  // namespace mg::python
