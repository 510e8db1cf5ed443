// Householder's reflections, with LAPACK's signs, of vectors that zeros pad to whole SIMD vectors.
#pragma once

#include <cmath>

#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {

template <class T>
T dot(const T* a, const T* b, int64_t length) {
  Vec<T> sums[4] = {};
  int64_t i = 0;
  for (; i + 4 * lanes<T> <= length; i += 4 * lanes<T>)
    unrolled<4>([&](int k) { sums[k] += load(a + i + k * lanes<T>) * load(b + i + k * lanes<T>); });
  for (; i < length; i += lanes<T>) sums[0] += load(a + i) * load(b + i);
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// x += factor * (x . v) v
template <class T>
void reflect(T* x, const T* v, T factor, int64_t length) {
  const T amount = factor * dot(x, v, length);
  for (int64_t i = 0; i < length; i += lanes<T>) store<T>(x + i, load(x + i) + amount * load(v + i));
}

// Fills `v` with the reflection that leaves x zero after `head`, and returns its factor. It sets x[head] to the result.
// If nothing after `head` is larger than `negligible`, the factor is 0.
template <class T>
T find_reflection(T* x, int64_t head, T* v, int64_t length, T negligible = 0) {
  Vec<T> sizes{};
  for (int64_t i = 0; i < length; i += lanes<T>) {
    const Vec<T> tail = first_lanes<T>(std::max<int64_t>(head + 1 - i, 0)) ? 0 : load(x + i);
    store<T>(v + i, tail);
    sizes = tail > sizes ? tail : -tail > sizes ? -tail : sizes;
  }
  const T largest = fold_lanes(sizes, [](auto a, auto b) { return a > b ? a : b; });
  if (largest <= negligible) return 0;
  const T unit = std::max(largest, std::fabs(x[head])),
          first = x[head] / unit;  // so that no square overflows or vanishes
  for (int64_t i = 0; i < length; i += lanes<T>) store<T>(v + i, load(v + i) / unit);
  const T result = -std::copysign(std::sqrt(first * first + dot(v, v, length)), first), scale = 1 / (first - result);
  for (int64_t i = 0; i < length; i += lanes<T>) store<T>(v + i, load(v + i) * scale);
  v[head] = 1;
  x[head] = result * unit;
  return (first - result) / result;
}

// Room for a row: an odd number of vectors, so that rows do not compete for a few sets of the cache.
template <class T>
int64_t padded_stride(int64_t length) {
  return (ceil_div(length, lanes<T>) | 1) * lanes<T>;
}

}  // namespace mg::cpu::inline MG_TARGET
