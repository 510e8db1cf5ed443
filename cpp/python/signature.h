// Matching a call's arguments to a Python signature.
#pragma once

#include "python/convert.h"

namespace mg::python {

inline constexpr int max_parameters = 24;

// The keywords that every op takes, whether it is written in C++ or in Python: NumPy's `axis` and `keepdims`, and
// `out`, `layout` and `pin_memory` with the values that change nothing. `call_in_other_form` takes any other `out`.
bool has_shared_keyword(PyObject* keywords);
std::string_view usual_spelling(std::string_view keyword);
bool is_ignorable_keyword(const std::string& op, std::string_view keyword, PyObject* value);

class CallSignature {
 public:
  // "sum(input, dim=None, keepdim=False, *, dtype=None)"
  explicit CallSignature(const std::string& text);

  // Fills one slot per parameter with a borrowed reference. `self` is null for a function. The result keeps alive the
  // tuple that loose `*args` were packed into.
  Object match(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords, PyObject** slots) const;

  std::string parameter_name(int position) const;

 private:
  int position_of(PyObject* keyword) const;

  std::string name_;
  std::vector<Object> names_, defaults_;  // a required parameter has no default
  int positional_count_;
  bool is_variadic_;  // if so, the variadic parameter follows the positional ones
};

}  // namespace mg::python
