#include <limits>

#include "kernels/cuda/threads.cuh"
#include "kernels/math.h"
#include "kernels/reductions.h"

namespace mg::cuda {
namespace {

using kernels::Axis, kernels::Reduction;

// Where element i of an item's axis is.
struct Offsets {
  int64_t length;
  Radix inner;

  __device__ int64_t operator()(int64_t item, int64_t i) const {
    const int64_t column = pop_digit(item, inner);
    return (item * length + i) * inner.size + column;
  }
};

Neighbours neighbours_in(const Axis& axis) {
  return axis.inner == 1 ? Neighbours::in_one_item : Neighbours::across_items;
}

template <class T>
T identity_of(Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  if (reduction == Reduction::max) return Limits::has_infinity ? T(-Limits::infinity()) : Limits::lowest();
  if (reduction == Reduction::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return T(reduction == Reduction::prod);
}

template <class T>
struct Combine {
  Reduction reduction;
  __device__ T operator()(T a, T b) const {
    if (reduction == Reduction::sum) return a + b;
    if (reduction == Reduction::prod) return a * b;
    return reduction == Reduction::max ? math::maximum(a, b) : math::minimum(a, b);
  }
};

template <class T>
void reduce_as(const kernels::Reduce& job) {
  const Axis axis = job.axis;
  const Offsets offset_of{axis.length, axis.inner};
  const T* in = data<T>(job.in);
  T* out = data<T>(job.out);
  const bool squares = job.reduction == Reduction::sum_of_squares;
  reduce_each(
      axis.outer * axis.inner, axis.length, neighbours_in(axis), identity_of<T>(job.reduction),
      [=] __device__(int64_t item, int64_t i) {
        const T x = in[offset_of(item, i)];
        return squares ? T(x * x) : x;
      },
      Combine<T>{of_partial_results(job.reduction)}, [=] __device__(int64_t item, T total) { out[item] = total; });
}

template <class T>
struct Candidate {
  T value;
  int64_t position;
};

// NaN beats any number, and the earlier position wins a tie.
template <class T>
struct Better {
  bool is_max;
  __device__ Candidate<T> operator()(Candidate<T> a, Candidate<T> b) const {
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a.value == b.value || (a_is_nan && b_is_nan)) return a.position < b.position ? a : b;
    return a_is_nan || (is_max ? a.value > b.value : a.value < b.value) ? a : b;
  }
};

template <class T>
void find_as(const kernels::ArgReduce& job) {
  const Axis axis = job.axis;
  const Offsets offset_of{axis.length, axis.inner};
  const T* in = data<T>(job.in);
  int64_t* out = data<int64_t>(job.positions);
  reduce_each(
      axis.outer * axis.inner, axis.length, neighbours_in(axis), Candidate<T>{identity_of<T>(job.reduction), INT64_MAX},
      [=] __device__(int64_t item, int64_t i) { return Candidate<T>{in[offset_of(item, i)], i}; },
      Better<T>{job.reduction == Reduction::max},
      [=] __device__(int64_t item, Candidate<T> best) { out[item] = best.position; });
}

// Sums pieces of the axis, scans those sums, and then scans each piece from its start. CUB's single-pass scan would
// add floats in an order that varies from run to run.
template <class T, class Total>
void scan(const T* in, T* out, Axis axis) {
  constexpr int64_t piece = 256;
  const Axis pieces{axis.outer, ceil_div(axis.length, piece), axis.inner};
  const int64_t tasks = pieces.outer * pieces.length * pieces.inner;
  const Buffer<Total> buffer(pieces.length > 1 ? tasks : 0);
  Total* totals = buffer.data();
  for (const bool is_first_pass : {true, false}) {
    if (is_first_pass && pieces.length <= 1) continue;
    for_each(tasks, [=] __device__(int64_t task) {
      int64_t group = task;
      const int64_t column = pop_digit(group, axis.inner), part = pop_digit(group, pieces.length);
      Total total = is_first_pass || part == 0 ? Total{} : totals[task - axis.inner];
      for (int64_t i = part * piece; i < axis.length && i < (part + 1) * piece; ++i) {
        const int64_t offset = (group * axis.length + i) * axis.inner + column;
        total += in[offset];
        if (!is_first_pass) out[offset] = T(total);
      }
      if (is_first_pass) totals[task] = total;
    });
    if (is_first_pass) scan<Total, Total>(totals, totals, pieces);
  }
}

// Bools are reduced as bytes.
template <class T>
using Number = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

void reduce(const kernels::Reduce& job) {
  with_type(job.in.dtype(), [&]<class T>(T) { reduce_as<Number<T>>(job); });
}

void find(const kernels::ArgReduce& job) {
  with_type(job.in.dtype(), [&]<class T>(T) { find_as<Number<T>>(job); });
}

void cumulative_sum(const kernels::CumulativeSum& job) {
  if (!is_floating(job.in.dtype()))
    return scan<int64_t, int64_t>(data<int64_t>(job.in), data<int64_t>(job.out), job.axis);
  with_float_type(job.in.dtype(), [&]<class T>(T) { scan<T, double>(data<T>(job.in), data<T>(job.out), job.axis); });
}

const Provide provided(reduce, find, cumulative_sum);

}  // namespace
}  // namespace mg::cuda
