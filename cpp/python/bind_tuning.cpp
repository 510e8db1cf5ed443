// What the tests, the benchmarks and the tools need in order to look inside the CPU kernels.
#include "kernels/cpu/convolution/plain.h"
#include "kernels/cpu/convolution/planning/costs.h"
#include "kernels/cpu/runtime/chunk_times.h"
#include "kernels/cpu/runtime/core_count.h"
#include "python/binder.h"

namespace mg::python {
namespace {

using Cost = std::tuple<std::string, double, std::string>;

void set_cost(const std::string& name, double value) {
  check<ValueError>(value >= 1e-3 && value <= 1e6, "a cost must be between 0.001 and 1000000, but got ", value);
  ++cpu::convolution_costs.version;  // The large ones count things, and divide.
#define X(field, usual, unit) \
  if (name == #field) return void(cpu::convolution_costs.field = usual >= 32 ? std::max(value, 1.0) : value);
  MG_CONVOLUTION_COSTS(X)
#undef X
  fail<ValueError>("there is no cost named ", name);
}

std::vector<std::vector<double>> time_chunks(const Object& function) {
  std::vector<std::vector<double>> seconds;
  auto* const outer = std::exchange(cpu::chunk_times, &seconds);
  PyObject* const result = PyObject_CallNoArgs(function.get());
  cpu::chunk_times = outer;
  Object::steal(result);
  return seconds;
}

const Family tuning([](Binder& bind) {
  bind.function("convolve_plainly(is_on)", "Has convolutions run as the plain loops of their definition.",
                [](bool is_on) { cpu::convolves_plainly = is_on; });
  bind.function("convolution_costs()", "The name, value and unit of each constant of the cost model.", [] {
#define X(field, usual, unit) Cost{#field, cpu::convolution_costs.field, unit},
    return std::vector<Cost>{MG_CONVOLUTION_COSTS(X)};
#undef X
  });
  bind.function("set_convolution_cost(name, value)", "Changes one of them, for this process.", set_cost);
  bind.function("quota_in_cores(root)", "The cores that this process's cgroup may use.", cpu::quota_in_cores);
  bind.function("time_chunks(function)", "Calls it on one thread. Gives the seconds of each chunk of each job.",
                time_chunks);
});

}  // namespace
}  // namespace mg::python
