#include "kernels/poisson.h"

#include <cmath>

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/reductions.h"

namespace mg {
namespace {

Tensor poisson(const Tensor& x, Draw draw);
const Op poisson_op{poisson,
                    {"poisson(input, generator=None)", "A count from the Poisson distribution with each rate.",
                     "dx = 0", is_random | reads_values | function_only}};

Tensor poisson(const Tensor& x, Draw draw) {
  if (interceptor) return poisson_op.intercept(x, draw);
  check(is_floating(x.dtype()), "poisson: expected a floating-point tensor, but got ", x.dtype());
  const Tensor rates = elements_of(to(move_to(x.alias(), Device::cpu), DType::float64));
  const auto check_range = [](const Tensors& extremes) {
    check(item(extremes[0]).as<double>() >= 0 && std::isfinite(item(extremes[1]).as<double>()),
          "poisson: each rate must be finite and at least 0");
  };
  if (x.numel()) kernels::call_on_host({"check rates", check_range}, {amin(rates), amax(rates)});
  const Tensor counts = empty_as(rates, x.shape());
  launch(Device::cpu, kernels::Poisson{draw, rates, counts});
  const Tensor out = move_to(to(counts, x.dtype()), x.device());
  if (Recording entry{poisson_op, {x}, out}) entry.rule(0, [](const Tensor& g) { return zeros_as(g, g.shape()); });
  return out;
}

}  // namespace
}  // namespace mg
