#include "kernels/indexing.h"

#include <atomic>

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"
#include "kernels/math.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::Selection;
using kernels::Strided;

// One level of the nest of loops over a selection: its count, and the step that it makes in each operand.
struct Loop {
  int64_t count = 1, table = 0, index = 0, values = 0;
};

// The loops from the innermost outward. Neighbours that step alike are merged; unused levels run once.
struct Nest {
  Loop loops[max_dims];
  int depth = 0;

  Nest(const Selection& selection, const Strided& values) {
    for (int d = selection.shape.size() - 1; d >= 0; --d) {
      const Loop next{selection.shape[d], selection.table.strides[d], selection.index.strides[d], values.strides[d]};
      if (next.count == 1) continue;
      Loop& last = loops[std::max(depth - 1, 0)];
      if (depth > 0 && next.table == last.count * last.table && next.index == last.count * last.index &&
          next.values == last.count * last.values) {
        last.count *= next.count;
      } else {
        loops[depth++] = next;
      }
    }
  }
};

enum class Action { take, assign, add, raise, lower, multiply, multiply_and_take };

template <Action action, class T>
MG_INLINE void move(T& element, T& value) {
  if constexpr (action == Action::take) value = element;
  if constexpr (action == Action::assign) element = value;
  if constexpr (action == Action::add) element = T(element + value);
  if constexpr (action == Action::raise) element = math::maximum(element, value);
  if constexpr (action == Action::lower) element = math::minimum(element, value);
  if constexpr (action == Action::multiply) element *= value;
  if constexpr (action == Action::multiply_and_take) value = std::exchange(element, element * value);
}

MG_INLINE int64_t resolve(int64_t index, int64_t length) {
  if (uint64_t(index) < uint64_t(length)) [[likely]]
    return index;
  return uint64_t(index + length) < uint64_t(length) ? index + length : 0;
}

constexpr int rows_together = 4;

// Rows that have the same indices read them once. Where those count upward, a whole run moves at once.
template <Action action, class T>
[[gnu::noinline]] void move_rows(const Loop& outer, int64_t count, int64_t length, T* __restrict table,
                                 const int64_t* index, T* __restrict values) {
  const int64_t table_step = outer.table, values_step = outer.values;
  for (int64_t i = 0; i < count;) {
    const int64_t first = resolve(index[i], length), longest = std::min(count - i, length - first);
    int64_t run = 1;
    while (run < longest && index[i + run] == first + run) ++run;
    T *const elements = table + first, *const moved = values + i;
    if (run == 1) {
      for (int64_t r = 0; r < rows_together; ++r) move<action>(elements[r * table_step], moved[r * values_step]);
    } else {
#pragma GCC unroll 1
      for (int64_t r = 0; r < rows_together; ++r) {
        if constexpr (action == Action::take)
          std::memcpy(moved + r * values_step, elements + r * table_step, run * sizeof(T));
        else
          for (int64_t k = 0; k < run; ++k) move<action>(elements[r * table_step + k], moved[r * values_step + k]);
      }
    }
    i += run;
  }
}

template <Action action, class T>
void walk(const Loop* loops, int level, int64_t length, int64_t step, T* __restrict table, const int64_t* index,
          T* __restrict values) {
  const Loop outer = loops[level], inner = loops[0];
  const bool is_in_one_row = inner.index == 1 && inner.table == 0 && inner.values == 1 && step == 1;
  int64_t o = 0;
  if constexpr (action == Action::take || action == Action::add) {
    const bool shares_indices = level == 1 && is_in_one_row && outer.index == 0 && outer.table != 0;
    for (; shares_indices && o + rows_together <= outer.count; o += rows_together) {
      move_rows<action>(outer, inner.count, length, table, index, values);
      table += rows_together * outer.table, values += rows_together * outer.values;
    }
  }
  for (; o < outer.count; ++o, table += outer.table, index += outer.index, values += outer.values) {
    if (level > 1) {
      walk<action>(loops, level - 1, length, step, table, index, values);
    } else if (inner.index == 0 && inner.table == 1 && inner.values == 1) {  // one index names a whole row
      T* row = table + resolve(*index, length) * step;
      for (int64_t i = 0; i < inner.count; ++i) move<action>(row[i], values[i]);
    } else if (action == Action::assign && inner.index == 0 && inner.table == 1 && inner.values == 0) {
      std::fill_n(table + resolve(*index, length) * step, inner.count, *values);
    } else if (action <= Action::add && is_in_one_row) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < inner.count; ++i) move<action>(table[resolve(index[i], length)], values[i]);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < inner.count; ++i)
        move<action>(table[i * inner.table + resolve(index[i * inner.index], length) * step], values[i * inner.values]);
    }
  }
}

template <Action action, class T>
void transfer(const Selection& selection, const Strided& values) {
  const int64_t total = selection.shape.product();
  if (total == 0) return;
  const Nest nest(selection, values);

  // Threads share the outermost loop that they can. A write may only be shared along a loop that steps through the
  // table itself, as no two of its turns can then meet in one element.
  int shared = 0;
  int64_t grain = nest.loops[0].count;
  for (int level = 0; level < nest.depth; ++level) {
    const Loop& loop = nest.loops[level];
    int64_t worthwhile = std::max<int64_t>(grain_for(total / loop.count), level == 0 ? 256 : 1);
    if (level == 0 && loop.index == 0) worthwhile *= 4;  // whole rows are quick, and threads would share cache lines
    if (level == 1 && loop.index == 0 && worthwhile > 1) worthwhile = round_up(worthwhile, rows_together);
    if ((action == Action::take || loop.table != 0) && worthwhile < loop.count) shared = level, grain = worthwhile;
  }

  const Loop cut = nest.loops[shared];
  parallel_for(cut.count, grain, [&](int64_t begin, int64_t end) {
    Nest part = nest;
    part.loops[shared].count = end - begin;
    walk<action>(part.loops, std::max(nest.depth - 1, 1), selection.length, selection.step,
                 static_cast<T*>(selection.table.data) + begin * cut.table,
                 static_cast<const int64_t*>(selection.index.data) + begin * cut.index,
                 static_cast<T*>(values.data) + begin * cut.values);
  });
}

// Moving an element needs only its size.
template <Action action>
void transfer_bits(const Selection& selection, const Strided& values) {
  const int64_t size = item_size(values.dtype);
  if (size == 1) transfer<action, uint8_t>(selection, values);
  if (size == 2) transfer<action, uint16_t>(selection, values);
  if (size == 4) transfer<action, uint32_t>(selection, values);
  if (size == 8) transfer<action, uint64_t>(selection, values);
  if (size == 16) transfer<action, Complex<uint64_t>>(selection, values);
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const Take& kernel) {
  cpu::transfer_bits<cpu::Action::take>(kernel.from, kernel.out);
}

template <>
void run<cpu::target>(const Put& kernel) {
  if (!kernel.accumulate) return cpu::transfer_bits<cpu::Action::assign>(kernel.to, kernel.values);
  const DType dtype = kernel.values.dtype;
  const auto add = [&]<class T>(T) { cpu::transfer<cpu::Action::add, T>(kernel.to, kernel.values); };
  if (!is_complex(dtype)) return with_type(dtype, add);
  with_float_type(real_type(dtype), [&]<class T>(T) { add(Complex<T>{}); });
}

template <>
void run<cpu::target>(const PutCombined& kernel) {
  using cpu::Action, cpu::transfer;
  if (kernel.values.dtype == DType::int64) return transfer<Action::multiply, int64_t>(kernel.to, kernel.values);
  with_float_type(kernel.values.dtype, [&]<class T>(T) {
    constexpr void (*ways[])(const Selection&, const Strided&) = {
        transfer<Action::raise, T>, transfer<Action::lower, T>, transfer<Action::multiply, T>,
        transfer<Action::multiply_and_take, T>};
    ways[kernel.how](kernel.to, kernel.values);
  });
}

template <>
void run<cpu::target>(const CheckIndices& kernel) {
  const int64_t* index = kernel.index.data<int64_t>();
  std::atomic<bool> has_outlier = false;
  cpu::parallel_for(kernel.index.numel(), 2 * cpu::elements_per_chunk, [&](int64_t begin, int64_t end) {
    const int64_t lowest = kernel.bounds.lowest, highest = kernel.bounds.length - 1;
    int64_t margins = 0;  // only its sign matters
    for (int64_t i = begin; i < end; ++i) margins |= (index[i] - lowest) | (highest - index[i]);
    if (margins < 0) has_outlier = true;
  });
  for (int64_t i = 0; has_outlier && i < kernel.index.numel(); ++i)
    if (!kernel.bounds.admits(index[i])) kernel.bounds.reject(index[i]);
}

template <>
void run<cpu::target>(const CountTrue& kernel) {
  const uint8_t* mask = kernel.mask.data<uint8_t>();
  const int64_t size = kernel.mask.numel();
  int64_t& total = *kernel.count.data<int64_t>() = 0;
  for (int64_t begin = 0; begin < size; begin += 32768) {
    uint16_t count = 0;  // narrow, so that many fit in a vector
    for (int64_t i = begin, end = std::min(size, begin + 32768); i < end; ++i) count += mask[i] != 0;
    total += count;
  }
}

template <>
void run<cpu::target>(const FindTrue& kernel) {
  const Shape shape = kernel.mask.shape();
  const int last = shape.size() - 1;
  const int64_t width = shape[last], ndim = shape.size();
  const uint8_t *row = kernel.mask.data<uint8_t>(), *const mask_end = row + kernel.mask.numel();
  int64_t *out = kernel.out.data<int64_t>(), *const out_end = out + kernel.out.numel();
  for (Shape position = Shape::filled(ndim, 0); row < mask_end; row += width) {
    int64_t* const first = out;
    // Every column is written, and only a true one is kept: there is no branch to mispredict.
    for (int64_t column = 0; column < width && out < out_end; ++column) {
      out[last] = column;
      out += ndim & -int64_t(row[column] != 0);
    }
    for (int d = 0; d < last; ++d)
      for (int64_t* found = first; found < out; found += ndim) found[d] = position[d];
    for (int d = last - 1; d >= 0 && ++position[d] == shape[d]; --d) position[d] = 0;
  }
  std::fill(out, out_end, 0);  // Anything is left only if another thread changed the mask.
}

template <>
void run<cpu::target>(const KeepBand& kernel) {
  const int64_t rows = kernel.out.size(-2), columns = kernel.out.size(-1), size = item_size(kernel.out.dtype());
  cpu::parallel_for(kernel.out.numel() / columns, cpu::grain_for(columns), [&](int64_t begin, int64_t end) {
    std::memset(kernel.out.data<char>() + begin * columns * size, 0, (end - begin) * columns * size);
    for (int64_t i = begin, row = begin % rows; i < end; ++i, row = row + 1 < rows ? row + 1 : 0) {
      const int64_t first = std::max<int64_t>(row + kernel.lowest, 0), at = (i * columns + first) * size;
      const int64_t count = std::min(row + kernel.highest + 1, columns) - first;
      if (count > 0) std::memcpy(kernel.out.data<char>() + at, kernel.in.data<char>() + at, count * size);
    }
  });
}

}  // namespace mg::kernels
