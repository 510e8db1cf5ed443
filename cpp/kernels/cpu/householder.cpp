// QR by Householder's reflections, with LAPACK's signs. The reflections of a block of columns are joined, so that they
// reach the other columns through two matrix products.
//
// It works on the transpose, in which a column is a row that zeros pad to whole vectors.
#include <cmath>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/reflections.h"
#include "kernels/cpu/runtime/partition.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/transpose.h"
#include "kernels/factorizations.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

constexpr int64_t block_size = 32;  // in columns; a multiple of the lanes

// x[count, length] += x a^T b, where a and b are [size, length]. All rows are `stride` apart.
template <class T>
void reflect_by_block(T* x, int64_t count, const T* a, const T* b, int64_t size, int64_t length, int64_t stride) {
  if (count == 0) return;
  const Scratch<T> columns(length * size);
  copy_transposed(size, length, a, stride, columns.data(), size);
  const int64_t parts = std::min(chunks_for(2.0 * count * size * length), ceil_div(count, 2 * block_size));
  parallel_chunks(parts, [&](int64_t chunk) {
    const Part part = take_part(chunk, parts, count, 6);
    const Scratch<T> amounts(part.size() * size);
    T* const rows = x + part.begin * stride;
    gemm<T>(part.size(), size, length, {rows, stride}, {columns.data(), size}, amounts.data(), size);
    gemm<T>(part.size(), length, size, {amounts.data(), size}, {b, stride}, rows, stride, {rows, stride});
  });
}

// Fills `w` so that the reflections `v`, one after another, are x += x w^T v.
template <class T>
void join(const T* v, const T* factors, T* w, int64_t size, int64_t length, int64_t stride) {
  T overlaps[block_size * block_size], weights[block_size * block_size] = {};
  gemm<T>(size, size, length, {v, stride}, {v, 1, stride}, overlaps, size);
  for (int64_t i = 0; i < size; ++i) {
    T* const row = weights + i * block_size;
    for (int64_t l = 0; l < i; ++l)
      for (int64_t j = 0; j < block_size; ++j)
        row[j] += factors[i] * overlaps[i * size + l] * weights[l * block_size + j];
    row[i] = factors[i];
  }
  gemm<T>(size, length, size, {weights, block_size}, {v, stride}, w, stride);
}

template <class T>
void run(const kernels::Qr& job, int64_t item, T* room, int64_t stride) {
  const int64_t m = job.m, n = job.n, k = job.k, steps = std::min(m, n), height = round_up(m, lanes<T>);
  T *const q = job.q.defined() ? job.q.data<T>() + item * m * k : nullptr, *const r = job.r.data<T>() + item * k * n;
  T *const x = room, *const v = x + std::max(n, k) * stride, *const w = v + steps * stride;
  T* const factors = w + steps * stride;
  for (int64_t j = 0; j < n; ++j) store<T>(x + j * stride + height - lanes<T>, Vec<T>{});
  copy_transposed(m, n, job.in.data<T>() + item * m * n, n, x, stride);
  Mask<T> is_bad{};
  for (int64_t j = 0; j < n; ++j)
    for (int64_t i = 0; i < height; i += lanes<T>) is_bad |= load(x + j * stride + i) * 0 != 0;
  if (any_lane(is_bad)) {
    if (q) std::fill_n(q, m * k, NAN);
    std::fill_n(r, k * n, NAN);
    return;
  }

  // A block touches only the rows and columns from its corner on. The last one needs no joining, unless it leaves more.
  const auto is_joined = [&](int64_t end) { return end < steps || std::max(n, k) - end > block_size; };
  for (int64_t first = 0; first < steps; first += block_size) {
    const int64_t end = std::min(steps, first + block_size), length = height - first, corner = first * stride + first;
    for (int64_t j = first; j < end; ++j) {
      T* const reflection = v + j * stride + first;
      factors[j] = find_reflection(x + j * stride + first, j - first, reflection, length);
      for (int64_t other = j + 1; other < (is_joined(end) ? end : n); ++other)
        reflect(x + other * stride + first, reflection, factors[j], length);
    }
    if (!is_joined(end)) break;
    join(v + corner, factors + first, w + corner, end - first, length, stride);
    reflect_by_block(x + end * stride + first, n - end, w + corner, v + corner, end - first, length, stride);
  }
  copy_transposed(n, k, x, stride, r, n);
  for (int64_t i = 1; i < k; ++i) std::fill_n(r + i * n, std::min(i, n), T{});
  if (!q) return;

  // Q is the identity, reflected in reverse.
  std::fill_n(x, k * stride, T{});
  for (int64_t j = 0; j < k; ++j) x[j * stride + j] = 1;
  for (int64_t first = round_up(steps, block_size) - block_size; first >= 0; first -= block_size) {
    const int64_t end = std::min(steps, first + block_size), length = height - first, corner = first * stride + first;
    if (is_joined(end))
      reflect_by_block(x + corner, k - first, v + corner, w + corner, end - first, length, stride);
    else
      for (int64_t j = end - 1; j >= first; --j)
        for (int64_t other = j; other < k; ++other)
          reflect(x + other * stride + first, v + j * stride + first, factors[j], length);
  }
  copy_transposed(k, m, x, stride, q, k);
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const Qr& job) {
  with_float_type(job.in.dtype(), [&]<class T>(T) {
    const int64_t stride = cpu::padded_stride<T>(job.m);
    const int64_t widest = std::max(job.n, job.k), steps = std::min(job.m, job.n);
    cpu::parallel_for(job.count, cpu::grain_for(stride * (widest + 8) * (steps + 4)), [&](int64_t begin, int64_t end) {
      const cpu::Scratch<T> room((widest + 2 * steps) * stride + steps);
      for (int64_t item = begin; item < end; ++item) cpu::run<T>(job, item, room.data(), stride);
    });
  });
}
