// Conversions between Python objects and the arguments and results of ops.
#pragma once

#include <Python.h>

#include <optional>
#include <tuple>
#include <utility>

#include "ops/elementwise.h"

namespace mg::python {

// Thrown when an object has the wrong type; the caller knows the function and the parameter, and says so.
struct WrongType {};

// Throws the exception that the Python API has just set.
[[noreturn]] void throw_python_error();

// An owned reference. As a parameter or a result it passes any object through.
class Object {
 public:
  Object() = default;
  Object(const Object& other) : object_(Py_XNewRef(other.object_)) {}
  Object(Object&& other) noexcept : object_(other.release()) {}
  Object& operator=(Object other) { return std::swap(object_, other.object_), *this; }
  ~Object() { Py_XDECREF(object_); }

  // Takes over what a Python API call returned, and throws if that call failed.
  static Object steal(PyObject* object) {
    if (!object) throw_python_error();
    Object result;
    result.object_ = object;
    return result;
  }
  static Object borrow(PyObject* object) { return steal(Py_NewRef(object)); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_ = nullptr;
};

// Out of line, because GCC 12 gives false warnings on joining strings whose lengths it knows.
std::string spelled(const char* text);

// The other side of `==` or `<`. It may be a NumPy array, which Python would otherwise compare by identity.
struct Comparand {
  Operand operand;
};

// `annotation` is the type as the stubs and error messages spell it.
template <class T>
struct Convert;

#define MG_CONVERT(Type, text)                                \
  template <>                                                 \
  struct Convert<Type> {                                      \
    static std::string annotation() { return spelled(text); } \
    static Type from(PyObject* object);                       \
    static Object to(const Type& value);                      \
  }
MG_CONVERT(Object, "Any");
MG_CONVERT(bool, "bool");
MG_CONVERT(int64_t, "int");
MG_CONVERT(double, "float");
MG_CONVERT(std::string, "str");
MG_CONVERT(Scalar, "float");   // as a parameter, also a NumPy scalar or a one-element tensor that needs no gradient
MG_CONVERT(Tensor, "Tensor");  // as a result, an undefined tensor is None
MG_CONVERT(Operand, "Tensor | float");
MG_CONVERT(Comparand, "Any");
MG_CONVERT(Shape, "int | Sequence[int]");  // as a result, a tuple
MG_CONVERT(DType, "_dtype");
MG_CONVERT(Device, "_device | str | int");
#undef MG_CONVERT

template <class T>
struct Convert<std::optional<T>> {
  static std::string annotation() { return Convert<T>::annotation() + " | None"; }
  static std::optional<T> from(PyObject* object) {
    return object == Py_None ? std::nullopt : std::optional<T>(Convert<T>::from(object));
  }
  static Object to(const std::optional<T>& value) { return value ? Convert<T>::to(*value) : Object::borrow(Py_None); }
};

// The items of a list or a tuple, as a tuple that no callback can change under us.
Object items_of(PyObject* sequence);

template <class T, class Allocator>
struct Convert<std::vector<T, Allocator>> {
  static std::string annotation() { return "Sequence[" + Convert<T>::annotation() + "]"; }
  static std::vector<T, Allocator> from(PyObject* object) {
    const Object items = items_of(object);
    std::vector<T, Allocator> values;
    values.reserve(PyTuple_GET_SIZE(items.get()));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i)
      values.push_back(Convert<T>::from(PyTuple_GET_ITEM(items.get(), i)));
    return values;
  }
  static Object to(const std::vector<T, Allocator>& values) {
    const Object tuple = Object::steal(PyTuple_New(values.size()));
    for (size_t i = 0; i < values.size(); ++i) PyTuple_SET_ITEM(tuple.get(), i, Convert<T>::to(values[i]).release());
    return tuple;
  }
};

template <class... T>
struct Convert<std::tuple<T...>> {
  static std::string annotation() { return "tuple[" + ((Convert<T>::annotation() + ", ") + ...) + "]"; }
  static Object to(const std::tuple<T...>& values) {
    return std::apply([](const T&... value) { return Convert<std::vector<Object>>::to({Convert<T>::to(value)...}); },
                      values);
  }
};

// A parameter that may be None: `bias.value_or(Tensor())`.
using OptionalTensor = std::optional<Tensor>;

bool is_tensor(PyObject* object);
bool is_plain_tensor(PyObject* object);  // of no subclass

// Finds the classes that minigrad/_types.py defines: dtype, device, Size and OutOfMemoryError.
void import_types();
Object size_object(const Shape& shape);
std::optional<DType> dtype_named_by(PyObject* object);

// How many numbers nested lists of this shape hold or, if they hold none, how many empty lists.
inline int64_t innermost_items(const Shape& shape) {
  return shape.product(0, int(std::ranges::find(shape, 0) - shape.begin()));
}

// Sets the Python exception that matches the C++ exception in flight.
void set_python_error();

}  // namespace mg::python
