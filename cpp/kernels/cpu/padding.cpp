#include "kernels/padding.h"

#include <bit>

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

MG_INLINE void copy_bytes(char* to, const char* from, int64_t count) {
  if (count < vector_bytes || count > 16 * vector_bytes) return void(std::memcpy(to, from, count));
  for (int64_t i = 0; i + vector_bytes < count; i += vector_bytes) store(to + i, load(in_register(from + i)));
  store(to + count - vector_bytes, load(from + count - vector_bytes));
}

// The longest run of neighbouring columns, which for padding is the image itself, is copied as a block.
template <int size>
void take_grid(const kernels::TakeGrid& job) {
  const int64_t height = job.in.size(1), width = job.in.size(2), rows = job.rows.numel(), columns = job.columns.numel();
  const Scratch<int64_t> sources(columns);
  int64_t run_begin = 0, run_end = 0;
  for (int64_t j = 0, begin = 0; j < columns; ++j) {
    sources[j] = std::clamp<int64_t>(job.columns.data<int64_t>()[j], 0, width - 1);
    if (j > 0 && sources[j] != sources[j - 1] + 1) begin = j;
    if (j + 1 - begin > run_end - run_begin) run_begin = begin, run_end = j + 1;
  }
  const char* const in = job.in.data<char>();
  char* const out = job.out.data<char>();
  const int64_t *const column_of = sources.data(), *const row_of = job.rows.data<int64_t>();
  parallel_for(job.out.size(0) * rows, grain_for(columns + 16), [&](int64_t begin, int64_t end) {
    const int64_t first = run_begin, last = run_end, count = columns;
    const int64_t* const at = column_of;
    char* to = out + begin * count * size;
    for (int64_t n = begin / rows, i = begin % rows; begin < end; ++begin, to += count * size) {
      const char* const from = in + (n * height + std::clamp<int64_t>(row_of[i], 0, height - 1)) * width * size;
      for (int64_t j = 0; j < first; ++j) std::memcpy(to + j * size, from + at[j] * size, size);
      copy_bytes(to + first * size, from + at[first] * size, (last - first) * size);
      for (int64_t j = last; j < count; ++j) std::memcpy(to + j * size, from + at[j] * size, size);
      if (++i == rows) i = 0, ++n;
    }
  });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const TakeGrid& job) {
  constexpr void (*by_size[])(const TakeGrid&) = {cpu::take_grid<1>, cpu::take_grid<2>, cpu::take_grid<4>,
                                                  cpu::take_grid<8>, cpu::take_grid<16>};
  by_size[std::countr_zero(unsigned(item_size(job.in.dtype())))](job);
}
