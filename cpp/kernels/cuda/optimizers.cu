// One launch updates many parameters: their addresses travel as its arguments, and they are laid end to end.
#include "kernels/optimizers.h"

#include "kernels/cuda/threads.cuh"

namespace mg::cuda {
namespace {

using kernels::OptimizerPointers;

constexpr int parameters_per_launch = 32;

struct ParameterBatch {
  OptimizerPointers arrays[parameters_per_launch];
  int64_t starts[parameters_per_launch + 1];
  int count;
};

template <class T, class Rule>
void update(const ParameterBatch& batch, kernels::Objective objective, Rule rule) {
  const T smallest_normal = std::numeric_limits<T>::min();
  for_each(batch.starts[batch.count], [=] __device__(int64_t position) {
    int which = 0;
    for (int step = parameters_per_launch / 2; step > 0; step /= 2)
      if (which + step < batch.count && batch.starts[which + step] <= position) which += step;
    const OptimizerPointers& arrays = batch.arrays[which];
    const int64_t i = position - batch.starts[which];

    T p = static_cast<T*>(arrays.parameter)[i], g = static_cast<const T*>(arrays.gradient)[i],
      moments[Rule::moment_count] = {};
    for (int m = 0; m < Rule::moment_count; ++m)
      if (arrays.moments[m]) moments[m] = static_cast<T*>(arrays.moments[m])[i];
    objective(p, g);
    rule(p, g, moments);
    static_cast<T*>(arrays.parameter)[i] = p;
    for (int m = 0; m < Rule::moment_count; ++m)
      if (arrays.moments[m])
        static_cast<T*>(arrays.moments[m])[i] = math::abs(moments[m]) < smallest_normal ? 0 : moments[m];
  });
}

void step(const kernels::OptimizerStep& job) {
  for (auto next = job.parameters.begin(); next != job.parameters.end();) {
    ParameterBatch batch{};
    const DType dtype = next->dtype;
    for (; next != job.parameters.end() && next->dtype == dtype && batch.count < parameters_per_launch;
         ++next, ++batch.count) {
      batch.arrays[batch.count] = next->pointers();
      batch.starts[batch.count + 1] = batch.starts[batch.count] + next->count;
    }
    std::visit(
        [&](const auto& rule) {
          dtype == DType::float32 ? update<float>(batch, job.objective, rule)
                                  : update<double>(batch, job.objective, rule);
        },
        job.rule);
  }
}

const Provide provided(step);

}  // namespace
}  // namespace mg::cuda
