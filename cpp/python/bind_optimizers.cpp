// The fused steps that minigrad/optim calls. They read the optimizer's own `state` dict, because gathering its tensors
// in Python would cost a tiny net more than the arithmetic does.
#include "autograd/history.h"
#include "ops/creation.h"
#include "ops/optimizers.h"
#include "python/binder.h"

namespace mg::python {
namespace {

// `dict.get(key)`, or an empty object if the key is missing.
Object lookup(const Object& dict, PyObject* key) {
  check<TypeError>(PyDict_Check(dict.get()), "optimizer.step: the optimizer's state must be a dict of dicts");
  if (PyObject* value = PyDict_GetItemWithError(dict.get(), key)) return Object::borrow(value);
  if (PyErr_Occurred()) throw_python_error();
  return {};
}

// The tensor that a parameter's `state` holds under `name`. If it may be missing, it is then undefined.
Tensor state_tensor(const Object& state, PyObject* name, bool may_be_missing = false) {
  const Object value = state.get() ? lookup(state, name) : Object();
  if (value.get() && is_tensor(value.get())) return Convert<Tensor>::from(value.get());
  if (!value.get() && may_be_missing) return {};
  fail("optimizer.step: a parameter's state has no tensor '", Convert<std::string>::from(name),
       "'; was it saved by another optimizer, or under other options?");
}

// Undefined where the optimizer counts no steps.
Tensor step_count(const Object& state) {
  static PyObject* const name = Object::steal(PyUnicode_InternFromString("step")).release();
  return state_tensor(state, name, true);
}

double steps_taken(const Object& state) {
  if (const Tensor count = step_count(state); count.defined()) return item(count).as<double>();
  static PyObject* const name = Object::steal(PyUnicode_InternFromString("momentum_buffer")).release();
  const Object buffer = state.get() ? lookup(state, name) : Object();
  return buffer.get() ? buffer.get() != Py_None : state.get() && PyDict_GET_SIZE(state.get()) > 0;
}

using Cohort = std::tuple<double, std::vector<Object>>;

std::vector<Cohort> group_by_step(const std::vector<Object>& params, const Object& state) {
  std::vector<Cohort> cohorts;
  for (const Object& param : params) {
    if (!grad_of(Convert<Tensor>::from(param.get())).defined()) continue;
    const double steps = steps_taken(lookup(state, param.get()));
    auto cohort = std::ranges::find(cohorts, steps, [](const Cohort& other) { return std::get<0>(other); });
    if (cohort == cohorts.end()) cohort = cohorts.insert(cohort, {steps, {}});
    std::get<1>(*cohort).push_back(param);
  }
  return cohorts;
}

// `moments` names the rule's moments in the state, with None for one that is not in use.
template <class Rule, class... Fields>
void step(const std::vector<Object>& params, const Object& state, const std::vector<Object>& moments, bool maximize,
          double weight_decay, double shrinkage, Fields... fields) {
  check(moments.size() == Rule::moment_count, "optimizer.step: expected ", Rule::moment_count, " names of moments");
  std::vector<ParameterState> states(params.size());
  for (size_t i = 0; i < params.size(); ++i) {
    states[i].parameter = Convert<Tensor>::from(params[i].get());
    states[i].gradient = grad_of(states[i].parameter);
    const Object own = lookup(state, params[i].get());
    states[i].step_count = step_count(own);
    for (int m = 0; m < Rule::moment_count; ++m)
      if (moments[m].get() != Py_None) states[i].moments[m] = state_tensor(own, moments[m].get());
  }
  optimizer_step({maximize, weight_decay, shrinkage}, Rule{fields...}, states);
}

const Family optimizers([](Binder& bind) {
  using namespace kernels::rules;
  bind.function("group_by_step(params, state)",
                "The parameters that have a gradient, as (steps taken, parameters) pairs. A state with no step count, "
                "such as SGD's, stands for one step once it holds anything.",
                group_by_step);

  const auto signature = [](const std::string& name, const char* fields) {
    return name + "(params, state, moments, maximize, weight_decay, shrinkage, " + fields + ")";
  };
  bind.function(signature("sgd_step", "lr, momentum, dampening, nesterov"), "One step of SGD.",
                step<Sgd, double, double, double, bool>);
  bind.function(signature("adagrad_step", "lr, eps"), "One step of Adagrad.", step<Adagrad, double, double>);
  bind.function(signature("rmsprop_step", "lr, alpha, eps, momentum, centered"), "One step of RMSprop.",
                step<RmsProp, double, double, double, double, bool>);
  bind.function(signature("adadelta_step", "lr, rho, eps"), "One step of Adadelta.",
                step<Adadelta, double, double, double>);
  bind.function(signature("adam_step", "mean_rate, gradient_rate, beta1, beta2, root_scale, eps, amsgrad"),
                "One step of Adam, AdamW or NAdam.", step<Adam, double, double, double, double, double, double, bool>);
  bind.function(signature("adamax_step", "lr, beta1, beta2, eps"), "One step of Adamax.",
                step<Adamax, double, double, double, double>);
});

}  // namespace
}  // namespace mg::python
