// The extension module, minigrad._C.
#include <pybind11/pybind11.h>

#include "autograd/grad_mode.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/launch.h"
#include "kernels/settings.h"
#include "ops/creation.h"
#include "python/binder.h"
#include "python/gil.h"
#include "python/registry.h"
#include "python/tensor_object.h"

namespace mg::python {
namespace {

void bind_settings(Binder& bind) {
  bind.function("set_tensor_class(type)", "Chooses the class of the tensors that ops return.", set_tensor_class);
  bind.function("as_subclass(input, cls)", "A view of a tensor as an object of another class.", as_subclass);
  bind.function("is_grad_enabled()", "Whether this thread records ops on the tape.", [] { return grad_enabled; });
  bind.function("set_grad_enabled(mode)", "Turns recording on or off for this thread.",
                [](bool mode) { grad_enabled = mode; });
  bind.function("get_default_dtype()", "The dtype that Python floats become.", [] { return default_dtype; });
  bind.function("set_default_dtype(d)", "Sets the dtype that Python floats become.", [](DType dtype) {
    check<TypeError>(category(dtype) == Category::floating,
                     "only floating-point types are supported as the default type, not ", dtype);
    default_dtype = dtype;
  });
  bind.function("set_default_device(device)", "Sets where new tensors live unless `device=` says otherwise.",
                [](Device device) { default_device = device; });
  bind.function("get_default_device()", "Where new tensors live unless `device=` says otherwise.",
                [] { return default_device; });
  bind.function("get_num_threads()", "The number of threads that kernels use.",
                [] { return int64_t{cpu::thread_count()}; });
  bind.function("set_num_threads(count)", "Sets the number of threads that kernels use. Results do not depend on it.",
                cpu::set_thread_count);
  bind.function("allows_winograd()", "Whether float32 convolutions may use Winograd's algorithm.",
                [] { return kernels::settings.allows_winograd; });
  bind.function("allow_winograd(allowed)", "See `minigrad.backends.cpu`.",
                [](bool allowed) { kernels::settings.allows_winograd = allowed; });
  bind.function("cpu_target()", "The instruction set of the kernels in use.",
                [] { return to_string(kernels::cpu_target); });
  bind.function("supported_cpu_targets()", "The values that MINIGRAD_ISA may take here.",
                kernels::supported_cpu_targets);
}

void bind_promotion(Binder& bind) {
  bind.function("result_type(operands)", "The dtype in which tensors and numbers meet.",
                [](const std::vector<Operand>& operands) { return result_type(operands); });
  bind.function("promote_types(type1, type2)", "The smallest dtype to which both promote.", promote);
  bind.function("can_cast(from_, to)", "Whether a result of one dtype may be written into a tensor of another.",
                [](DType from, DType to) { return category(from) <= category(to); });
  for (const char* name : {"promote_types", "can_cast"}) bind.export_name(name);
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  module.doc() = "minigrad's engine: tensors, the tape and the kernels.";
  import_types();
  pybind11::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const Error&) {
      set_python_error();
    } catch (const WrongType&) {
      PyErr_SetString(PyExc_TypeError, "an argument has the wrong type");
    }
  });

  kernels::choose_cpu_target();
  cpu::set_thread_count(cpu::default_thread_count());
  cpu::run_unlocked = run_without_gil;

  Binder bind(module.ptr());
  bind_settings(bind);
  bind_promotion(bind);
  bind_registry(bind);
  for (const auto bind_family : Family::all()) bind_family(bind);
}

}  // namespace mg::python
