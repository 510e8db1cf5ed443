#include "kernels/scans.h"

#include <cmath>

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

// Calls `scan(first)` with the first element of each line, whose elements are `axis.inner` apart.
void for_each_line(const kernels::Axis& axis, int64_t cost_per_element, const auto& scan) {
  parallel_for(axis.outer * axis.inner, grain_for(axis.length * cost_per_element), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line)
      scan(line / axis.inner * axis.length * axis.inner + line % axis.inner);
  });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const LinearScan& job) {
  with_float_type(job.out.dtype(), [&]<class T>(T) {
    const T *factors = job.factors.data<T>(), *terms = job.terms.data<T>();
    T* const out = job.out.data<T>();
    const int64_t length = job.axis.length, step = job.is_reversed ? -job.axis.inner : job.axis.inner;
    cpu::for_each_line(job.axis, 4, [&](int64_t at) {
      if (job.is_reversed) at -= (length - 1) * step;
      double carried = out[at] = terms[at];
      for (int64_t i = 1; i < length; ++i, at += step)
        out[at + step] = T(carried = factors[std::max(at, at + step)] * carried + terms[at + step]);
    });
  });
}

template <>
void mg::kernels::run<mg::cpu::target>(const LogSumScan& job) {
  with_float_type(job.out.dtype(), [&]<class T>(T) {
    const T* const in = job.in.data<T>();
    T* const out = job.out.data<T>();
    cpu::for_each_line(job.axis, 32, [&](int64_t at) {
      T peak = out[at] = in[at];
      double others = 0;  // the sum so far is exp(peak) * (1 + others)
      for (int64_t i = 1; i < job.axis.length; ++i) {
        const T x = in[at += job.axis.inner], ratio = x == peak ? 1 : std::exp(-std::fabs(x - peak));
        others = x > peak ? (1 + others) * ratio : others + ratio;
        peak = x > peak ? x : peak;
        out[at] = peak + std::log1p(T(others));
      }
    });
  });
}

template <>
void mg::kernels::run<mg::cpu::target>(const ExtremeScan& job) {
  with_type(job.in.dtype(), [&]<class T>(T) {
    const T* const in = job.in.data<T>();
    int64_t* const positions = job.positions.data<int64_t>();
    cpu::for_each_line(job.axis, 4, [&](int64_t at) {
      T best = in[at];
      for (int64_t i = 0, position = 0; i < job.axis.length; ++i, at += job.axis.inner) {
        if (const T x = in[at]; x != x || (job.is_max ? x >= best : x <= best)) best = x, position = i;
        positions[at] = position;
      }
    });
  });
}
