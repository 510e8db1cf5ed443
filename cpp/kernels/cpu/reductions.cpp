#include "kernels/reductions.h"

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/tile.h"
#include "kernels/math.h"

namespace mg {
namespace {

using namespace cpu;
using kernels::Axis, kernels::Reduction;

// What an element brings to the reduction.
template <Reduction reduction, class V>
MG_INLINE V term(V x) {
  return reduction == Reduction::sum_of_squares ? V(x * x) : x;
}

template <Reduction reduction, class V>
MG_INLINE V combine(V a, V b) {
  if constexpr (of_partial_results(reduction) == Reduction::sum)
    return a + b;
  else if constexpr (reduction == Reduction::prod)
    return a * b;
  else if constexpr (reduction == Reduction::max)
    return math::maximum(a, b);
  else
    return math::minimum(a, b);
}

// Reduces a contiguous row, of length > 0.
template <Reduction reduction, class T>
T reduce_row(const T* row, int64_t length) {
  T total = term<reduction>(row[0]);
  int64_t i = 1;
  if constexpr (std::is_floating_point_v<T>) {
    if (length >= lanes<T>) {
      const auto terms = [&](int64_t at) { return term<reduction>(load(row + at)); };
      const auto pair = [&](int64_t at) { return combine<reduction>(terms(at), terms(at + lanes<T>)); };
      Vec<T> totals = terms(0);
      for (i = lanes<T>; i + 4 * lanes<T> <= length; i += 4 * lanes<T>)
        totals = combine<reduction>(totals, combine<reduction>(pair(i), pair(i + 2 * lanes<T>)));
      for (; i + lanes<T> <= length; i += lanes<T>) totals = combine<reduction>(totals, terms(i));
      total = fold_lanes(totals, [](auto a, auto b) { return combine<reduction>(a, b); });
    }
  }
  for (; i < length; ++i) total = combine<reduction>(total, term<reduction>(row[i]));
  return total;
}

// A few vectors of neighbouring columns, whose results stay in registers.
template <Reduction reduction, int vectors, class T>
void reduce_vectors(const T* in, T* out, int64_t rows, int64_t stride) {
  const auto terms = [=](int64_t r, int v) { return term<reduction>(load(in + r * stride + v * lanes<T>)); };
  const auto pair = [=](int64_t r, int v) { return combine<reduction>(terms(r, v), terms(r + 1, v)); };
  Vec<T> totals[vectors];
  unrolled<vectors>([&](int v) { totals[v] = terms(0, v); });
  int64_t r = 1;
  for (; r + 4 <= rows; r += 4)
    unrolled<vectors>(
        [&](int v) { totals[v] = combine<reduction>(totals[v], combine<reduction>(pair(r, v), pair(r + 2, v))); });
  for (; r < rows; ++r) unrolled<vectors>([&](int v) { totals[v] = combine<reduction>(totals[v], terms(r, v)); });
  unrolled<vectors>([&](int v) { store(out + v * lanes<T>, totals[v]); });
}

// out[c] = the reduction of in[r * stride + c] over rows r, of which there is at least one.
template <Reduction reduction, class T>
void reduce_columns(const T* __restrict in, T* __restrict out, int64_t rows, int64_t columns, int64_t stride) {
  if constexpr (std::is_floating_point_v<T>) {
    if (columns >= lanes<T>) {
      int64_t c = 0;
      for (; c + 4 * lanes<T> <= columns; c += 4 * lanes<T>)
        reduce_vectors<reduction, 4>(in + c, out + c, rows, stride);
      for (; c < columns; c += lanes<T>) {
        const int64_t at = std::min(c, columns - lanes<T>);  // the last vector overlaps the one before
        reduce_vectors<reduction, 1>(in + at, out + at, rows, stride);
      }
      return;
    }
  }
  for (int64_t i = 0; i < columns; ++i) out[i] = term<reduction>(in[i]);
  for (int64_t r = 1; r < rows; ++r)
    for (int64_t i = 0; i < columns; ++i) out[i] = combine<reduction>(out[i], term<reduction>(in[r * stride + i]));
}

// Reduces short pieces of the axis, then the pieces' results. That tree keeps long float sums accurate, and gives the
// threads work even when there is a single result.
template <Reduction reduction, class T>
void reduce(const T* in, T* out, Axis axis) {
  const auto [outer, length, inner] = axis;
  if (length == 0) return (void)std::fill_n(out, outer * inner, T(reduction == Reduction::prod));
  // Rows that lie far apart are read few at a time, since the processor can follow only so many streams.
  const int64_t piece = inner == 1 ? 4096 : inner >= 512 ? 32 : 128, pieces = ceil_div(length, piece);
  const int64_t width = std::min<int64_t>(inner, 1024), strips = ceil_div(inner, width);
  const Scratch<T> partials(pieces > 1 ? outer * pieces * inner : 0);
  T* const results = pieces > 1 ? partials.data() : out;

  const int64_t grain = grain_for(std::min(length, piece) * width / 2 + 8);
  parallel_for(outer * pieces * strips, grain, [=](int64_t begin, int64_t end) {
    int64_t strip = begin % strips, part = begin / strips % pieces, group = begin / strips / pieces;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t rows = std::min(piece, axis.length - part * piece), column = strip * width;
      const T* from = in + (group * axis.length + part * piece) * axis.inner + column;
      T* to = results + (group * pieces + part) * axis.inner + column;
      if (axis.inner == 1)
        *to = reduce_row<reduction>(from, rows);
      else
        reduce_columns<reduction>(from, to, rows, std::min(width, axis.inner - column), axis.inner);
      if (++strip == strips) strip = 0, ++part;
      if (part == pieces) part = 0, ++group;
    }
  });
  if (pieces > 1) reduce<of_partial_results(reduction)>(results, out, {outer, pieces, inner});
}

template <class T>
void reduce(Reduction reduction, const T* in, T* out, Axis axis) {
  if (axis.outer == 0 || axis.inner == 0) return;
  if (reduction == Reduction::max) return reduce<Reduction::max>(in, out, axis);
  if (reduction == Reduction::min) return reduce<Reduction::min>(in, out, axis);
  if constexpr (std::is_floating_point_v<T>)
    if (reduction == Reduction::sum_of_squares) return reduce<Reduction::sum_of_squares>(in, out, axis);
  if constexpr (dtype_of<T> >= DType::int64)  // the op widens narrower integers
    reduction == Reduction::sum ? reduce<Reduction::sum>(in, out, axis) : reduce<Reduction::prod>(in, out, axis);
}

// Bools are reduced as bytes.
decltype(auto) with_number_type(DType dtype, auto&& body) {
  return with_type(dtype, [&]<class T>(T) { return body(std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>{}); });
}

template <class T>
int64_t first_position(const T* row, int64_t length, T wanted) {
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>)
    while (i + lanes<T> < length && !any_lane((load(row + i) == wanted) | (load(row + i) != load(row + i))))
      i += lanes<T>;
  while (i + 1 < length && row[i] != wanted && row[i] == row[i]) ++i;
  return i;
}

// For a few vectors of neighbouring columns, the first row in which each holds what is wanted of it.
template <class T, int vectors>
void first_rows(const T* in, Axis axis, const T* wanted, int64_t* positions) {
  Mask<T> found[vectors] = {};
  for (int64_t r = axis.length - 1; r >= 0; --r) {
    const Mask<T> row = math::splat<Mask<T>>(r);
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      const Vec<T> x = load(in + r * axis.inner + v * lanes<T>);
      found[v] = (x == load(wanted + v * lanes<T>)) | (x != x) ? row : found[v];
    }
  }
  for (int i = 0; i < vectors * lanes<T>; ++i) positions[i] = found[i / lanes<T>][i % lanes<T>];
}

template <class T>
void first_rows(const T* in, Axis axis, int64_t columns, const T* wanted, int64_t* positions) {
  int64_t c = 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (axis.length <= INT32_MAX && columns >= lanes<T>) {
      for (; c + 4 * lanes<T> <= columns; c += 4 * lanes<T>) first_rows<T, 4>(in + c, axis, wanted + c, positions + c);
      for (; c < columns; c += lanes<T>) {
        const int64_t at = std::min(c, columns - lanes<T>);  // the last vector overlaps the one before
        first_rows<T, 1>(in + at, axis, wanted + at, positions + at);
      }
    }
  }
  for (; c < columns; ++c) {
    int64_t r = 0;
    for (const T* x = in + c; r + 1 < axis.length && *x != wanted[c] && *x == *x; x += axis.inner) ++r;
    positions[c] = r;
  }
}

}  // namespace

template <>
void kernels::run<target>(const Reduce& job) {
  with_number_type(job.in.dtype(),
                   [&]<class T>(T) { reduce(job.reduction, job.in.data<T>(), job.out.data<T>(), job.axis); });
}

// Finds the extremes first, then where they are. If there is a NaN, it is the extreme.
template <>
void kernels::run<target>(const ArgReduce& job) {
  const Axis axis = job.axis;
  with_number_type(job.in.dtype(), [&]<class T>(T) {
    const Scratch<T> extremes(axis.outer * axis.inner);
    reduce(job.reduction, job.in.data<T>(), extremes.data(), axis);
    const T* const in = job.in.data<T>();
    int64_t* const out = job.positions.data<int64_t>();
    constexpr int64_t width = 64;
    const int64_t strips = ceil_div(axis.inner, width), grain = grain_for(axis.length * std::min(width, axis.inner));
    parallel_for(axis.outer * strips, grain, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t group = strips == 1 ? task : task / strips, column = (task - group * strips) * width;
        const int64_t first = group * axis.inner + column;
        const T* from = in + group * axis.length * axis.inner + column;
        if (axis.inner == 1)
          out[first] = first_position(from, axis.length, extremes[first]);
        else
          first_rows(from, axis, std::min(width, axis.inner - column), &extremes[first], out + first);
      }
    });
  });
}

template <>
void kernels::run<target>(const CumulativeSum& job) {
  const Axis axis = job.axis;
  const auto scan = [&]<class T>(T) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
    constexpr int64_t width = 256;
    const int64_t strips = ceil_div(axis.inner, width);
    parallel_for(axis.outer * strips, grain_for(axis.length * std::min(width, axis.inner)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t column = task % strips * width, count = std::min(width, axis.inner - column);
                     const int64_t start = task / strips * axis.length * axis.inner + column;
                     const T* __restrict in = job.in.data<T>() + start;
                     T* __restrict out = job.out.data<T>() + start;
                     if (axis.inner == 1) {
                       Total total = 0;
                       for (int64_t r = 0; r < axis.length; ++r) out[r] = T(total += in[r]);
                       continue;
                     }
                     Total totals[width];
                     std::fill_n(totals, count, 0);
                     for (int64_t r = 0; r < axis.length; ++r, in += axis.inner, out += axis.inner)
                       for (int64_t i = 0; i < count; ++i) out[i] = T(totals[i] += in[i]);
                   }
                 });
  };
  if (job.in.numel() == 0) return;
  is_floating(job.in.dtype()) ? with_float_type(job.in.dtype(), scan) : scan(int64_t{});
}

}  // namespace mg
