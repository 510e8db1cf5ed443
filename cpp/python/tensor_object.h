// The Python object of a tensor. A tensor has at most one, so it keeps its class and attributes while Python holds it.
#pragma once

#include "autograd/entry.h"
#include "python/convert.h"

namespace mg::python {

// `_C.TensorBase`, which `minigrad.Tensor` extends.
PyTypeObject* tensor_base();
void set_tensor_class(Object type);

// A view of `x`, with its history, as an object of another class.
Object as_subclass(const Tensor& x, const Object& type);

// Python callables on the tape. They have types of their own so that the garbage collector can be shown them.
struct PythonHook : GradientHook {
  Tensor call(const Tensor& gradient) override;
  Object function;
};

// Calls `function(entry, gradients, needed)`.
struct PythonRule {
  Tensors operator()(const Tensors& g, const std::vector<bool>& needed) const;
  Object function;
  Entry* entry;
};

// The value of `owner.data = value` or `owner.grad = value`. A subclass whose values the engine cannot see may refuse.
Tensor assigned_to(const Tensor& owner, const char* attribute, const Object& value);

// A gradient that Python's code returned. The engine would see only the shape of a sparse one.
Tensor dense_gradient(PyObject* gradient);

}  // namespace mg::python
