#include "kernels/margins.h"

#include <cmath>

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"

template <>
void mg::kernels::run<mg::cpu::target>(const CountShortfalls& job) {
  const int64_t width = job.scores.size(-1);
  cpu::parallel_for(job.scores.numel() / width, cpu::grain_for(8 * width), [&](int64_t begin, int64_t end) {
    const int64_t classes = width;
    const cpu::Scratch<double> room(classes);
    const cpu::Scratch<int64_t> listed(classes);
    for (int64_t row = begin; row < end; ++row) {
      const double* const scores = job.scores.data<double>() + row * classes;
      const int64_t* const labels = job.labels.data<int64_t>() + row * classes;
      int64_t* const counts = job.counts.data<int64_t>() + row * classes;
      double* const bars = room.data();
      for (int64_t c = 0; c < classes; ++c) bars[c] = scores[c] + 1, counts[c] = 0;
      int64_t length = 0;
      for (; length < classes && uint64_t(listed[length] = labels[length]) < uint64_t(classes); ++length)
        bars[listed[length]] = -HUGE_VAL;
      for (int64_t i = 0; i < length; ++i) {
        const double score = scores[listed[i]];
        int64_t total = 0;
        for (int64_t c = 0; c < classes; ++c) counts[c] += score < bars[c], total += score < bars[c];
        counts[listed[i]] -= total;
      }
    }
  });
}
