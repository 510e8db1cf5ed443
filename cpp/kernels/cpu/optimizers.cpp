// One loop for every optimizer: the parameters are laid end to end, and threads take ranges of that line.
#include "kernels/optimizers.h"

#include <limits>

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::OptimizerArrays;

template <class T, class Rule>
void update_range(const kernels::Objective objective, const Rule rule, const kernels::OptimizerPointers arrays,
                  int64_t begin, int64_t end) {
  const auto update = [&](auto read, auto write) __attribute__((always_inline)) {
    Vec<T> p = read(arrays.parameter), g = read(arrays.gradient), moments[Rule::moment_count] = {};
    for (int m = 0; m < Rule::moment_count; ++m)
      if (arrays.moments[m]) moments[m] = read(arrays.moments[m]);
    objective(p, g);
    rule(p, g, moments);
    write(arrays.parameter, p);
    for (int m = 0; m < Rule::moment_count; ++m)
      if (arrays.moments[m])
        write(arrays.moments[m], math::abs(moments[m]) < std::numeric_limits<T>::min() ? Vec<T>{} : moments[m]);
  };
  int64_t i = begin;
  for (; i + lanes<T> <= end; i += lanes<T>)
    update([i](const void* from) { return load(static_cast<const T*>(from) + i); },
           [i](void* to, Vec<T> value) { store(static_cast<T*>(to) + i, value); });
  if (i < end)
    update([=](const void* from) { return load_partial(static_cast<const T*>(from) + i, end - i); },
           [=](void* to, Vec<T> value) { store_partial(static_cast<T*>(to) + i, value, end - i); });
}

void optimizer_step(const kernels::OptimizerStep& step) {
  // Each parameter starts on a whole cache line, so no range splits one.
  const int64_t count = step.parameters.size();
  const Scratch<int64_t> starts(count + 1);
  starts[0] = 0;
  for (int64_t i = 0; i < count; ++i) starts[i + 1] = starts[i] + round_up(step.parameters[i].count, 16);

  // SGD does so little arithmetic that a small model is updated sooner than it could move to another core's cache.
  const bool stays_here = std::holds_alternative<kernels::rules::Sgd>(step.rule) && starts[count] <= 1 << 17;
  parallel_for(starts[count], stays_here ? starts[count] : elements_per_chunk / 2, [&](int64_t begin, int64_t end) {
    const int64_t first = std::upper_bound(starts.data(), starts.data() + count, begin) - starts.data() - 1;
    for (int64_t i = first; starts[i] < end; ++i) {
      const OptimizerArrays& arrays = step.parameters[i];
      const int64_t from = std::max<int64_t>(begin - starts[i], 0), to = std::min(end - starts[i], arrays.count);
      with_float_type(arrays.dtype, [&]<class T>(T) {
        std::visit([&](const auto& rule) { update_range<T>(step.objective, rule, arrays.pointers(), from, to); },
                   step.rule);
      });
    }
  });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const OptimizerStep& step) {
  cpu::optimizer_step(step);
}

template <>
void mg::kernels::run<mg::cpu::target>(const CountSteps& kernel) {
  for (const Tensor& count : kernel.counts) with_type(count.dtype(), [&]<class T>(T) { *count.data<T>() += 1; });
}
