// Python values that a replayed function depends on. minigrad/replay/watching.py chooses them, and this checks them,
// which a loop in Python could not do in the microsecond or two that a tiny step can spare.
#pragma once

#include <vector>

#include "python/pybind.h"

namespace mg::python {

class Watch {
 public:
  enum Kind { item, element, length, cell, attribute, contents, members };

  // Remembers what is there now, which may be nothing: `owner[key]` in a dict or a list, `len(owner)`, and so on.
  void add(int kind, py::object owner, py::object key);

  bool holds();
  std::vector<size_t> changed();
  void ignore(const std::vector<size_t>& positions);

  // For the garbage collector, since an owner often holds the replayed function.
  int traverse(visitproc visit, void* arg) const;

 private:
  struct Fact {
    Kind kind;
    py::object owner, key, value;  // the value is null if there was none
    Py_ssize_t number = 0;         // a length, an index, or where in its dict the key was
    bool is_ignored = false;

    py::object current() const;
    bool holds() const;
  };
  std::vector<Fact> facts_;
};

void bind_watch(py::module_& module);

}  // namespace mg::python
