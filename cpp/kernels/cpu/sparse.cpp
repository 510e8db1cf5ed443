#include "kernels/sparse.h"

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"

// One thread adds the entries in their order, since any two may land on one row.
template <>
void mg::kernels::run<mg::cpu::target>(const SparseProduct& job) {
  with_float_type(job.out.dtype(), [&]<class T>(T) {
    const int64_t *rows = job.rows.data<int64_t>(), *columns = job.columns.data<int64_t>(), width = job.width;
    const T *values = job.values.data<T>(), *dense = job.dense.data<T>();
    T* const out = job.out.data<T>();
    std::fill_n(out, job.out.numel(), T{});
    for (int64_t e = 0, count = job.values.numel(); e < count; ++e) {
      T *const to = out + rows[e] * width, value = values[e];
      const T* const from = dense + columns[e] * width;
      int64_t j = 0;
      for (; j + cpu::lanes<T> <= width; j += cpu::lanes<T>)
        cpu::store<T>(to + j, cpu::load(to + j) + value * cpu::load(from + j));
      for (; j < width; ++j) to[j] += value * from[j];
    }
  });
}

template <>
void mg::kernels::run<mg::cpu::target>(const SampledProduct& job) {
  with_float_type(job.out.dtype(), [&]<class T>(T) {
    const int64_t *rows = job.rows.data<int64_t>(), *columns = job.columns.data<int64_t>(), width = job.width;
    cpu::parallel_for(job.out.numel(), cpu::grain_for(width + 16), [&](int64_t begin, int64_t end) {
      for (int64_t e = begin; e < end; ++e) {
        const T *left = job.left.data<T>() + rows[e] * width, *right = job.right.data<T>() + columns[e] * width;
        cpu::Vec<T> sums{};
        for (int64_t j = 0; j < width; j += cpu::lanes<T>) {
          const int64_t count = std::min<int64_t>(cpu::lanes<T>, width - j);
          sums += cpu::load_partial(left + j, count) * cpu::load_partial(right + j, count);
        }
        job.out.data<T>()[e] = cpu::sum_lanes(sums);
      }
    });
  });
}
