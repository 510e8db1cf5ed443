// A `generator=` argument becomes that generator's next draw; None stands for the default generator.
#pragma once

#include "python/convert.h"
#include "tensor/draw.h"

namespace mg::python {

template <>
struct Convert<Draw> {
  static std::string annotation() { return "Any"; }
  static Draw from(PyObject* generator);
};

}  // namespace mg::python
