// Each element reads the same word of the same stream as on the CPU.
#include "kernels/random.h"

#include "kernels/cuda/cub_calls.cuh"
#include "kernels/cuda/threads.cuh"
#include "kernels/sampling.h"

namespace mg::cuda {
namespace {

using kernels::group_size, kernels::WordOf;

struct MultiplyLowHalf {
  MG_INLINE uint64_t operator()(uint64_t x, uint32_t factor) const { return uint64_t{uint32_t(x)} * factor; }
};

template <class Word>
__device__ Word word_at(Draw draw, int64_t i) {
  constexpr int half = group_size<Word> / 2, per_counter = sizeof(uint64_t) / sizeof(Word);
  const uint64_t counter = i / group_size<Word> * counters_per_group + i % half / per_counter;
  const auto bits = philox(draw, counter, MultiplyLowHalf{});
  return Word((i % group_size<Word> < half ? bits.first : bits.second) >> i % per_counter * 32);
}

template <class T>
void uniform_as(const kernels::Uniform& job) {
  const Draw draw = job.draw;
  const T low = T(job.low), high = T(job.high);
  T* out = data<T>(job.out);
  for_each(job.out.numel(),
           [=] __device__(int64_t i) { out[i] = kernels::between(low, high, word_at<WordOf<T>>(draw, i)); });
}

template <class T>
void normal_as(const kernels::Normal& job) {
  const Draw draw = job.draw;
  const T mean = T(job.mean), deviation = T(job.deviation);
  T* out = data<T>(job.out);
  for_each(job.out.numel(), [=] __device__(int64_t i) {
    constexpr int half = group_size<WordOf<T>> / 2;
    const int64_t first = i % (2 * half) < half ? i : i - half;
    T x = kernels::fraction(word_at<WordOf<T>>(draw, first)),
      y = kernels::fraction(word_at<WordOf<T>>(draw, first + half));
    kernels::box_muller(x, y, mean, deviation);
    out[i] = i == first ? x : y;
  });
}

template <class T>
void scale_kept_as(const kernels::ScaleKept& job) {
  const T *in = data<T>(job.in), scale = T(job.scale);
  const uint8_t* keep = data<uint8_t>(job.keep);
  T* out = data<T>(job.out);
  for_each(job.out.numel(), [=] __device__(int64_t i) { out[i] = keep[i] ? in[i] * scale : 0; });
}

void uniform(const kernels::Uniform& job) { MG_FOR_FLOAT_TYPE(job.out.dtype(), uniform_as)(job); }
void normal(const kernels::Normal& job) { MG_FOR_FLOAT_TYPE(job.out.dtype(), normal_as)(job); }
void scale_kept(const kernels::ScaleKept& job) { MG_FOR_FLOAT_TYPE(job.out.dtype(), scale_kept_as)(job); }

void integers(const kernels::Integers& job) {
  const Draw draw = job.draw;
  const uint64_t low = job.low, count = job.count;
  int64_t* out = data<int64_t>(job.out);
  for_each(job.out.numel(),
           [=] __device__(int64_t i) { out[i] = low + kernels::below(count, word_at<uint64_t>(draw, i)); });
}

void bernoulli(const kernels::Bernoulli& job) {
  const Draw draw = job.draw;
  const kernels::Chance chance(job.probability);
  bool* out = data<bool>(job.out);
  for_each(job.out.numel(), [=] __device__(int64_t i) { out[i] = chance.comes_up(word_at<uint32_t>(draw, i)); });
}

// The CPU's shuffle is serial: step i moves the value at a random place p(i) <= i to place i, and puts i at p(i). So a
// place ends with the last step that chose it. Failing that, it keeps what its own step moved there: the step before
// that one to choose the same place or, failing that too, what that place's own step moved. Sorting finds these steps.
void permutation(const kernels::Permutation& job) {
  const Draw draw = job.draw;
  const int64_t count = job.out.numel();
  if (count == 0) return;
  int64_t* out = data<int64_t>(job.out);
  SortedPairs pairs(count);
  uint64_t *places = pairs.keys(), *steps = pairs.values();
  for_each(count, [=] __device__(int64_t i) {
    places[i] = kernels::below(i + 1, word_at<uint64_t>(draw, i)), steps[i] = i, out[i] = -1;
  });
  pairs.sort(std::bit_width(uint64_t(count)));

  places = pairs.keys(), steps = pairs.values();
  const Buffer<int64_t> buffer(count);
  int64_t* moved = buffer.data();  // by each step: a value, or the complement of the step that moved it before
  for_each(count, [=] __device__(int64_t i) {
    moved[steps[i]] = i > 0 && places[i - 1] == places[i] ? steps[i - 1] : ~places[i];
    if (i + 1 == count || places[i + 1] != places[i]) out[places[i]] = steps[i];
  });
  for_each(count, [=] __device__(int64_t place) {
    int64_t value = out[place] < 0 ? ~place : out[place];
    while (value < 0) value = moved[~value];
    out[place] = value;
  });
}

const Provide provided(uniform, normal, scale_kept, integers, bernoulli, permutation);

}  // namespace
}  // namespace mg::cuda
