#include "python/registry.h"

#include "python/generator.h"
#include "python/pybind.h"
#include "python/signature.h"

namespace mg::python {
namespace {

struct Conversion {
  Value (*from)(PyObject* object);
  std::string (*annotation)();
  std::string (*optional_annotation)();
};

template <class... T>
constexpr Conversion conversions_of[] = {{[](PyObject* object) { return Value(Convert<T>::from(object)); },
                                          Convert<T>::annotation, Convert<std::optional<T>>::annotation}...};

// In the order of Parameter::Kind.
constexpr const Conversion* conversions =
    conversions_of<Tensor, Tensors, Operand, bool, int64_t, double, Scalar, Shape, std::vector<int64_t>,
                   std::vector<double>, std::string, DType, Device, Draw, Value>;

bool is_optional(const Parameter& parameter) { return parameter.takes_none && parameter.kind < Parameter::draw; }

// Room for a call's arguments, of which only those in use are ever constructed.
class Converted {
 public:
  Converted() {}
  ~Converted() { std::destroy_n(values_, count_); }
  void add(const Parameter& parameter, PyObject* object) {
    new (values_ + count_)
        Value(object == Py_None && is_optional(parameter) ? Value() : conversions[parameter.kind].from(object));
    ++count_;
  }
  Arguments arguments() const { return {values_, count_}; }

 private:
  union {
    Value values_[max_parameters];
  };
  size_t count_ = 0;
};

Callable callable_for(const Op& op) {
  Callable callable;
  callable.call = [&op](PyObject* const* objects, int& position) {
    Converted converted;
    for (const Parameter& parameter : op.parameters) converted.add(parameter, objects[++position]);
    position = -1;
    return Convert<Value>::to(op.run(converted.arguments()));
  };
  for (const Parameter& parameter : op.parameters) {
    const Conversion& conversion = conversions[parameter.kind];
    callable.annotations.push_back(is_optional(parameter) ? conversion.optional_annotation : conversion.annotation);
  }
  callable.annotations.push_back(op.result.kind == Parameter::any ? Convert<Object>::annotation
                                                                  : conversions[op.result.kind].annotation);
  return callable;
}

void bind_class(PyObject* module) {
  py::class_<Op, std::unique_ptr<Op, py::nodelete>> type(module, "Op", "The declaration of an op.", py::is_final(),
                                                         made_by_engine_only());
  type.def_readonly("name", &Op::name)
      .def("__repr__", [](const Op& op) { return "<op " + op.declaration.signature + ">"; })
      .def_property_readonly("signature", [](const Op& op) { return op.declaration.signature; })
      .def_property_readonly("doc", [](const Op& op) { return op.declaration.doc; })
      .def_property_readonly("formula", [](const Op& op) { return op.declaration.formula; })
      .def_property_readonly("twin", [](const Op& op) { return op.declaration.twin; })
      .def_property_readonly("is_in_place", &Op::is_in_place)
      .def_property_readonly("parameters", [](const Op& op) {
        py::dict kinds;
        for (const Parameter& p : op.parameters)
          kinds[p.name.c_str()] = p.kind == Parameter::tensors ? "tensors" : p.holds_tensors() ? "tensor" : "option";
        return kinds;
      });
#define TRAIT(name) type.def_property_readonly(#name, [](const Op& op) { return op.has(name); })
  TRAIT(is_composed), TRAIT(is_pointwise), TRAIT(is_linear), TRAIT(is_bilinear), TRAIT(is_view), TRAIT(is_random);
  TRAIT(reads_values), TRAIT(casts_down), TRAIT(casts_up), TRAIT(rules_only);
#undef TRAIT
  type.def_static("all", [] {
    py::list ops;
    for (const Op* op : Op::all()) ops.append(py::cast(op, py::return_value_policy::reference));
    return ops;
  });
}

}  // namespace

void bind_registry(Binder& bind) {
  bind_class(bind.module());
  for (const Op* op : Op::all()) {
    if (op->has(rules_only)) continue;
    const auto& [signature, doc, formula, traits, twin] = op->declaration;
    const Callable callable = callable_for(*op);
    if (!op->has(method_only)) bind.package_op(signature, doc, callable);
    if (!op->has(function_only) && !op->has(package_only)) bind.method(signature, doc, callable);
    if (!op->has(method_only) && !op->has(package_only) && !op->is_in_place()) bind.export_name(op->name);
  }
}

Value Convert<Value>::from(PyObject* object) {
  if (object == Py_None) return {};
  if (PyBool_Check(object)) return object == Py_True;
  if (PyUnicode_Check(object)) return Convert<std::string>::from(object);
  if (PyList_Check(object) || PyTuple_Check(object)) return Convert<std::vector<int64_t>>::from(object);
  return Convert<int64_t>::from(object);
}

template <class... T>
static Object to_first_held(const Value& value) {
  Object object;
  (void)((value.get_if<T>() && (object = Convert<T>::to(*value.get_if<T>()), true)) || ...);
  return object.get() ? object : Object::borrow(Py_None);
}

Object Convert<Value>::to(const Value& value) {
  if (const Tensor* x = value.get_if<Tensor>()) return Convert<Tensor>::to(*x);
  return to_first_held<Tensors, Scalar, Shape, Numbers, std::string, DType, Device>(value);
}

}  // namespace mg::python
