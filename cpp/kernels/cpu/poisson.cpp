#include "kernels/poisson.h"

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/sampling.h"
#include "kernels/special.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

// Each attempt at each element has a counter of its own, so a sample depends on its position alone.
std::pair<double, double> two_fractions(Draw draw, uint64_t element, uint64_t attempt) {
  const auto bits =
      philox(draw, element | attempt << 48, [](uint64_t x, uint32_t by) { return (x & UINT32_MAX) * by; });
  return {kernels::fraction(bits.first), kernels::fraction(bits.second)};
}

double poisson_sample(double rate, Draw draw, uint64_t element) {
  if (rate < 10) {  // Walk up the probabilities until they cover a uniform sample.
    double count = 0, rest = two_fractions(draw, element, 0).first;
    for (double chance = std::exp(-rate); rest >= chance && chance > 1e-18; chance *= rate / ++count) rest -= chance;
    return count;
  }
  // Transformed rejection with a squeeze (Hörmann, 1993), whose paper names these constants.
  const double b = 0.931 + 2.53 * std::sqrt(rate), a = -0.059 + 0.02483 * b;
  const double inverse_alpha = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
  for (uint64_t attempt = 0;; ++attempt) {
    const auto [first, height] = two_fractions(draw, element, attempt);
    const double u = first - 0.5, margin = 0.5 - std::fabs(u),
                 count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && height <= squeeze) return count;
    if (count < 0 || (margin < 0.013 && height > margin)) continue;
    const double log_chance = count * std::log(rate) - rate - math::lgamma(count + 1);
    if (std::log(height * inverse_alpha / (a / (margin * margin) + b)) <= log_chance) return count;
  }
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const Poisson& job) {
  const double* const rates = job.rates.data<double>();
  double* const out = job.out.data<double>();
  cpu::parallel_for(job.out.numel(), 512, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = cpu::poisson_sample(rates[i], job.draw, i);
  });
}
