// The two detours that a call from Python may take: to a subclass's `__torch_function__`, and through the interceptors
// that Python has put on the stack, as a scope. minigrad/_seam.py is the other half.
#pragma once

#include "python/convert.h"
#include "seam/interceptor.h"

namespace mg::python {

// In the vectorcall convention. `self` is null for a function.
struct PythonCall {
  PyObject* self;
  PyObject* const* args;
  Py_ssize_t count;
  PyObject* keywords;
};

// Set for good by the first subclass of Tensor that does not opt out.
inline bool has_subclasses = false;

inline bool may_be_diverted() { return interceptor || has_subclasses; }

// The call's result if it takes a detour, and otherwise an empty object.
Object divert(const char* kind, PyObject* function, bool is_overridable, const PythonCall& call);

// For a call that has failed: whether an argument is no tensor, but offers `__torch_function__`.
bool has_stand_in_for_tensor(const PythonCall& call);
PyObject* hand_to_overrides(PyObject* function, const PythonCall& call) noexcept;

// For a call that does not fit its signature: its result if PyTorch takes it in that form, as with `out=` or
// `x.add_(2, y)`; null if that raised; and otherwise nothing. minigrad/ops/calling_forms.py knows the forms.
std::optional<PyObject*> call_in_other_form(PyObject* function, const PythonCall& call) noexcept;

// A function of minigrad._seam.
Object seam_function(const char* name);

}  // namespace mg::python
