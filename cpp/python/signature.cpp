#include "python/signature.h"

namespace mg::python {
namespace {

Object attribute(const Object& object, const char* name) {
  return Object::steal(PyObject_GetAttrString(object.get(), name));
}

}  // namespace

std::string_view usual_spelling(std::string_view keyword) {
  return keyword == "axis" ? "dim" : keyword == "keepdims" ? "keepdim" : keyword;
}

bool is_ignorable_keyword(const std::string& op, std::string_view keyword, PyObject* value) {
  if (keyword == "out") return value == Py_None;
  const bool is_strided =
      value == Py_None || (PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, "strided") == 0);
  check<NotImplementedError>(keyword != "layout" || is_strided, op, ": minigrad has only strided tensors");
  return keyword == "layout" || keyword == "pin_memory";
}

bool has_shared_keyword(PyObject* keywords) {
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(keywords); ++k) {
    const char* const text = PyUnicode_AsUTF8(PyTuple_GET_ITEM(keywords, k));
    if (!text) throw_python_error();
    const std::string_view name = text;
    if (usual_spelling(name) != name || name == "out" || name == "layout" || name == "pin_memory") return true;
  }
  return false;
}

// Python itself parses the parameter list, as that of a lambda.
CallSignature::CallSignature(const std::string& text) : name_(text.substr(0, text.find('('))) {
  const std::string source = "lambda " + text.substr(name_.size() + 1, text.size() - name_.size() - 2) + ": None";
  const Object scope = Object::steal(PyDict_New());
  const Object function = Object::steal(PyRun_String(source.c_str(), Py_eval_input, scope.get(), scope.get()));
  const Object code = attribute(function, "__code__");
  positional_count_ = int(Convert<int64_t>::from(attribute(code, "co_argcount").get()));
  is_variadic_ = Convert<int64_t>::from(attribute(code, "co_flags").get()) & CO_VARARGS;
  names_ = Convert<std::vector<Object>>::from(attribute(code, "co_varnames").get());
  if (is_variadic_) std::rotate(names_.begin() + positional_count_, names_.end() - 1, names_.end());

  defaults_.resize(names_.size());
  if (PyObject* values = PyFunction_GetDefaults(function.get())) {
    const std::vector<Object> last = Convert<std::vector<Object>>::from(values);
    std::copy_backward(last.begin(), last.end(), defaults_.begin() + positional_count_);
  }
  if (PyObject* values = PyFunction_GetKwDefaults(function.get()))
    for (size_t i = 0; i < names_.size(); ++i)
      if (PyObject* value = PyDict_GetItem(values, names_[i].get())) defaults_[i] = Object::borrow(value);
}

std::string CallSignature::parameter_name(int position) const {
  return Convert<std::string>::from(names_[position].get());
}

int CallSignature::position_of(PyObject* keyword) const {
  const int count = int(names_.size());
  for (int i = 0; i < count; ++i)
    if (names_[i].get() == keyword) return i;  // names are nearly always interned

  const std::string name(usual_spelling(Convert<std::string>::from(keyword)));
  for (int i = 0; i < count; ++i)
    if (parameter_name(i) == name) return i;
  return name_ == "view" && name == "dtype" ? positional_count_ : -1;  // which it takes in place of its sizes
}

Object CallSignature::match(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords,
                            PyObject** slots) const {
  const int total = int(names_.size());
  int filled = 0;
  if (self) slots[filled++] = self;
  const Py_ssize_t named = std::min<Py_ssize_t>(count, positional_count_ - filled), loose = count - named;
  std::fill(std::copy_n(args, named, slots + filled), slots + total, nullptr);

  Object packed;
  if (loose > 0) {
    check<TypeError>(is_variadic_, name_, "() takes at most ", named, " positional arguments, but ", count,
                     " were given");
    if (loose > 1) {
      packed = Object::steal(PyTuple_New(loose));
      for (Py_ssize_t i = 0; i < loose; ++i) PyTuple_SET_ITEM(packed.get(), i, Py_NewRef(args[named + i]));
    }
    slots[positional_count_] = loose > 1 ? packed.get() : args[named];
  }

  for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); ++k) {
    PyObject *keyword = PyTuple_GET_ITEM(keywords, k), *value = args[count + k];
    const int position = position_of(keyword);
    if (position < 0) {
      const std::string name = Convert<std::string>::from(keyword);
      check<TypeError>(is_ignorable_keyword(name_, name, value), name_, "() got an unexpected keyword argument '", name,
                       "'");
      continue;
    }
    if (slots[position]) fail<TypeError>(name_, "() got multiple values for argument '", parameter_name(position), "'");
    slots[position] = value;
  }

  for (int i = filled + int(named); i < total; ++i) {
    if (!slots[i]) slots[i] = defaults_[i].get();
    if (!slots[i]) fail<TypeError>(name_, "() missing required argument '", parameter_name(i), "'");
  }
  return packed;
}

}  // namespace mg::python
