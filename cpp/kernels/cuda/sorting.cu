#include "kernels/sorting.h"

#include "kernels/cuda/cub_calls.cuh"
#include "kernels/cuda/threads.cuh"

namespace mg::cuda {
namespace {

using kernels::key_of, kernels::KeyOf;

// Sorts all elements by value, and then stably by row.
template <class T>
void sort_as(const kernels::ArgSort& job) {
  using Bits = std::make_unsigned_t<KeyOf<T>>;
  constexpr int key_bits = 8 * sizeof(Bits);
  const int64_t length = job.length, k = job.k, count = job.rows * length;
  if (count == 0) return;
  const Bits sign = Bits{1} << (key_bits - 1), flip = job.descending ? ~sign : sign;
  const T* in = data<T>(job.in);

  SortedPairs pairs(count);
  uint64_t *keys = pairs.keys(), *places = pairs.values();
  for_each(count, [=] __device__(int64_t i) { keys[i] = Bits(key_of(in[i])) ^ flip, places[i] = i; });
  pairs.sort(key_bits);
  if (job.rows > 1) {
    keys = pairs.keys(), places = pairs.values();
    for_each(count, [=] __device__(int64_t i) { keys[i] = places[i] / length; });
    pairs.sort(std::bit_width(uint64_t(job.rows)));
  }

  places = pairs.values();
  int64_t* positions = data<int64_t>(job.positions);
  for_each(job.rows * k, [=] __device__(int64_t i) { positions[i] = places[i / k * length + i % k] % length; });
}

template <class T>
void search_as(const kernels::SearchSorted& job) {
  const T *sorted = data<T>(job.sorted), *values = data<T>(job.values);
  int64_t* positions = data<int64_t>(job.positions);
  const int64_t length = job.length, count = job.count;
  const bool right = job.right;
  for_each(job.rows * count, [=] __device__(int64_t i) {
    kernels::find_insertion_points<1>(sorted + i / count * length, length, values + i, right, positions + i);
  });
}

void sort(const kernels::ArgSort& job) {
  with_type(job.in.dtype(), [&]<class T>(T) { sort_as<T>(job); });
}

void search(const kernels::SearchSorted& job) {
  with_type(job.sorted.dtype(), [&]<class T>(T) { search_as<T>(job); });
}

const Provide provided(sort, search);

}  // namespace
}  // namespace mg::cuda
