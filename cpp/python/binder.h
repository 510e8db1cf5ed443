// Binds functions under Python signatures. Ops come from their declarations (registry.cpp), and the rest like this:
//
//   bind.method("dim(self)", "The number of dimensions.", [](const Tensor& x) { return int64_t{x.ndim()}; });
//
// pybind11 binds the classes. Ops take this shorter road because a small net's step is mostly calls, because PyTorch's
// calling conventions (`x.view(2, 3)`, `axis=` for `dim=`) apply to all of them, and so that one place sees each call.
#pragma once

#include <functional>

#include "python/convert.h"

namespace mg::python {

// An op with its types erased. `position` follows the argument being converted, for the error message.
struct Callable {
  std::function<Object(PyObject* const* arguments, int& position)> call;
  std::vector<std::string (*)()> annotations;  // the parameters', then the result's

  Callable() = default;
  template <class Function>
  Callable(Function function) : Callable(function, static_cast<decltype(std::function{function})*>(nullptr)) {}

 private:
  template <class Function, class Result, class... Parameters>
  Callable(Function function, std::function<Result(Parameters...)>*)
      : annotations{&Convert<std::decay_t<Parameters>>::annotation..., &result_annotation<Result>} {
    call = [function]([[maybe_unused]] PyObject* const* arguments, [[maybe_unused]] int& position) {
      // Braces convert the arguments from left to right.
      std::tuple<std::decay_t<Parameters>...> values{next<std::decay_t<Parameters>>(arguments, position)...};
      position = -1;  // whatever goes wrong from here on is not the last argument's fault
      if constexpr (std::is_void_v<Result>) {
        std::apply(function, values);
        return Object::borrow(Py_None);
      } else {
        return Convert<Result>::to(std::apply(function, values));
      }
    };
  }

  template <class T>
  static T next(PyObject* const* arguments, int& position) {
    return Convert<T>::from(arguments[++position]);
  }

  template <class Result>
  static std::string result_annotation() {
    if constexpr (std::is_void_v<Result>)
      return "None";
    else
      return Convert<Result>::annotation();
  }
};

// A signature is Python's, with literal defaults. `*shape` takes loose integers or one sequence.
class Binder {
 public:
  explicit Binder(PyObject* module);

  // For binding classes with pybind11.
  PyObject* module() const { return module_; }

  // `_C.name(...)`, for the Python package to call.
  void function(const std::string& signature, const char* doc, const Callable& callable);

  // The same, for one that a subclass of Tensor may take over.
  void package_op(const std::string& signature, const char* doc, const Callable& callable);

  // `x.name(...)`. A binary operator such as `__add__` answers NotImplemented to an operand of the wrong type.
  void method(const std::string& signature, const char* doc, const Callable& callable);

  // Both `minigrad.name(x, ...)` and `x.name(...)`.
  void op(const std::string& signature, const char* doc, const Callable& callable);

  // Makes a function that is already bound `minigrad.name` too.
  void export_name(const std::string& name);

  // `x.name`, and `x.name = value` if there is a setter.
  void property(const std::string& name, const char* doc, const Callable& get, std::optional<Callable> set = {});

 private:
  PyObject* module_;
};

// A file adds its bindings to the module by defining one of these.
struct Family {
  explicit Family(void (*bind)(Binder&)) { all().push_back(bind); }
  static std::vector<void (*)(Binder&)>& all();
};

}  // namespace mg::python
