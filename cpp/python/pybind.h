// Moves references between pybind11 and our own `Object`, for the few files that use both.
#pragma once

#include <pybind11/pybind11.h>

#include "python/convert.h"

namespace py = pybind11;

namespace mg::python {

inline Object steal(py::object object) { return Object::steal(object.release().ptr()); }
inline py::object wrap(Object object) { return py::reinterpret_steal<py::object>(object.release()); }

// Only the engine makes these objects; one made by `__new__` would hold nothing.
inline py::custom_type_setup made_by_engine_only() {
  return py::custom_type_setup(
      [](PyHeapTypeObject* type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
}

}  // namespace mg::python
