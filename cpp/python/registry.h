// Binds the ops that cpp/ops declares, and describes them to the stubs and the study tools.
#pragma once

#include "python/binder.h"

namespace mg::python {

void bind_registry(Binder& bind);

template <>
struct Convert<Value> {
  static std::string annotation() { return spelled("int | Sequence[int] | str | None"); }
  static Value from(PyObject* object);  // None, a bool, a string, an integer or a sequence of integers
  static Object to(const Value& value);
};

}  // namespace mg::python
