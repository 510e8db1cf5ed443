#include "kernels/cpu/copy.h"

#include <cmath>
#include <concepts>

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/transpose.h"
#include "kernels/interleave.h"
#include "kernels/walk.h"

namespace mg {
namespace {

using namespace cpu;

template <class T>
[[gnu::noinline]] void fill_row(T* to, T value, int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
    if (count >= lanes<T>) {  // the last vector overlaps the one before it
      for (int64_t i = 0; i + lanes<T> < count; i += lanes<T>) store(to + i, broadcast(value));
      return store(to + count - lanes<T>, broadcast(value));
    }
  }
  for (int64_t i = 0; i < count; ++i) to[i] = value;
}

// The casts that ops make as they compute. Only these get loops for each kind of row, which keeps the build small.
constexpr bool is_common_cast(DType a, DType b) {
  return a == b || (is_native(a) && is_native(b)) || computed_in(a) == b || computed_in(b) == a;
}

// Casts as many leading elements as the processor has instructions for, and returns their count.
int64_t cast_in_hardware(void*, const void*, int64_t) { return 0; }

// Floats that fit in an int32 go through one, a block at a time.
template <std::integral To, std::floating_point From>
  requires(sizeof(To) <= 4 && !std::is_same_v<To, bool>)
int64_t cast_in_hardware(To* __restrict to, const From* __restrict from, int64_t count) {
  constexpr int64_t block = 128;
  int64_t i = 0;
  for (; i + block <= count; i += block) {
    int32_t misfits = 0;
    for (int64_t j = 0; j < block; ++j) misfits |= -int32_t(!(std::fabs(from[i + j]) < From(0x1p31)));
    if (misfits) break;
    for (int64_t j = 0; j < block; ++j) to[i + j] = To(int32_t(from[i + j]));
  }
  return i;
}

#ifdef __AVX2__  // Every processor that has it has F16C too.
[[gnu::target("f16c")]] int64_t cast_in_hardware(float* to, const Half* from, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + 8 <= count; i += 8) _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(from + i))));
  return i;
}

[[gnu::target("f16c")]] int64_t cast_in_hardware(Half* to, const float* from, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + 8 <= count; i += 8)
    _mm_storeu_si128((__m128i*)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  return i;
}
#endif

template <class To, class From>
void copy_row(void* to_row, int64_t to_stride, const void* from_row, int64_t from_stride, int64_t count) {
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  constexpr bool is_common = is_common_cast(dtype_of<To>, dtype_of<From>);
  To* __restrict to = static_cast<To*>(to_row);
  const Stored* __restrict from = static_cast<const Stored*>(from_row);
  if (is_common && to_stride == 1 && from_stride == 0) {
    fill_row(to, convert<To>(*from), count);
  } else if (std::is_same_v<To, From> && to_stride == 1 && from_stride == 1 && count * sizeof(To) <= 256) {
    std::memcpy(to_row, from_row, count * sizeof(To));  // which has no loop over a short row's tail
  } else if ((is_common || (std::is_arithmetic_v<To> && std::is_arithmetic_v<From>)) && to_stride == 1 &&
             from_stride == 1) {
    for (int64_t i = cast_in_hardware(to, from, count); i < count; ++i) to[i] = convert<To>(from[i]);
  } else if (std::is_same_v<To, From> && to_stride == 1 && from_stride == -1) {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[-i]);
  } else if (std::is_same_v<To, From> && std::is_floating_point_v<To> && to_stride == 1 && from_stride == 2) {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[2 * i]);  // one part of complex numbers
  } else if (std::is_same_v<To, From>) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  } else if (is_common) {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  } else {
    for (; count > 0; --count, to += to_stride, from = in_register(from + from_stride)) *to = convert<To>(*from);
  }
}

// A transposing copy reads one element from each cache line. Working in square tiles uses the rest of those lines
// before they are evicted. `across` is the dimension along which the input is contiguous.
void copy_in_tiles(kernels::Walk walk, int across, RowCopier copy) {
  constexpr int64_t tile = 32;
  const kernels::Strided &out = walk.operands[0], &in = walk.operands[1];
  const int64_t rows = walk.shape[across], columns = walk.row_length(), bands = ceil_div(rows, tile);
  const int64_t out_size = item_size(out.dtype), in_size = item_size(in.dtype);
  const int64_t planes = walk.element_count / (rows * columns);
  const bool uses_vectors =
      in.dtype == out.dtype && is_floating(in.dtype) && is_native(in.dtype) && out.strides.back() == 1;
  walk.shape[across] = walk.shape.back() = 1;
  parallel_for(planes * bands, grain_for(std::min(tile, rows) * columns * 2), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const kernels::Cursor plane(walk, task / bands);
      char *const to = plane.address(out), *const from = plane.address(in);
      const int64_t first = task % bands * tile, last = std::min(rows, first + tile);
      for (int64_t column = 0; column < columns; column += tile) {
        const int64_t width = std::min(tile, columns - column);
        char* const target = to + (first * out.strides[across] + column * out.strides.back()) * out_size;
        const char* const source = from + (first + column * in.strides.back()) * in_size;
        if (uses_vectors) {
          with_float_type(in.dtype, [&]<class T>(T) {
            // Rows that lie far apart evict one another, so each is written in one go from a buffer.
            T buffer[tile][tile];
            copy_transposed(width, last - first, (const T*)source, in.strides.back(), buffer[0], tile);
            for (int64_t row = 0; row < last - first; ++row)
              copy_row<T, T>((T*)target + row * out.strides[across], 1, buffer[row], 1, width);
          });
        } else {
          for (int64_t row = 0; row < last - first; ++row)
            copy(target + row * out.strides[across] * out_size, out.strides.back(), source + row * in_size,
                 in.strides.back(), width);
        }
      }
    }
  });
}

}  // namespace

RowCopier cpu::MG_TARGET::row_copier(DType to, DType from) {
  return with_any_type(to, [&]<class To>(To) {
    return with_any_type(from, []<class From>(From) -> RowCopier { return copy_row<To, From>; });
  });
}

// Very short rows cost more to enter than to copy, so they go a column at a time, in bands that stay in the cache.
void cpu::MG_TARGET::copy_patch(RowCopier copy, kernels::Patch patch, const Place& to, const Place& from) {
  constexpr int64_t short_row = 8, band = 128;
  if (patch.length >= std::min(short_row, patch.rows)) {
    for (int64_t row = 0; row < patch.rows; ++row)
      copy(to.at(row, 0), to.stride, from.at(row, 0), from.stride, patch.length);
    return;
  }
  for (int64_t row = 0; row < patch.rows; row += band)
    for (int64_t column = 0; column < patch.length; ++column)
      copy(to.at(row, column), to.row_stride, from.at(row, column), from.row_stride, std::min(band, patch.rows - row));
}

template <>
void kernels::run<target>(const Copy& job) {
  const Walk walk(job.shape, job.out, {&job.in, 1});
  if (walk.element_count == 0) return;
  const Strided &out = walk.operands[0], &in = walk.operands[1];
  const RowCopier copy = row_copier(out.dtype, in.dtype);

  const int across = int(std::find(in.strides.begin(), in.strides.end(), 1) - in.strides.begin());
  if (in.strides.back() >= 16 && across < walk.shape.size()) return copy_in_tiles(walk, across, copy);

  parallel_for(walk.element_count, 2 * elements_per_chunk, [&](int64_t begin, int64_t end) {
    for (Cursor cursor(walk, begin); begin < end;) {
      const Patch patch = cursor.patch(end - begin);
      copy_patch(copy, patch, {cursor, out}, {cursor, in});
      cursor.advance(patch.count()), begin += patch.count();
    }
  });
}

template <>
void kernels::run<target>(const Interleave& job) {
  with_float_type(job.out.dtype(), [&]<class T>(T) {
    parallel_for(job.first.numel(), elements_per_chunk, [&](int64_t begin, int64_t end) {
      const T* __restrict first = job.first.data<T>(), * __restrict second = job.second.data<T>();
      T* __restrict out = job.out.data<T>();
      for (int64_t i = begin; i < end; ++i) out[2 * i] = first[i], out[2 * i + 1] = second[i];
    });
  });
}

template <>
void kernels::run<target>(const Store& job) {
  job.value.store(job.out.data(), job.out.dtype());
}

template <>
void kernels::run<target>(const Transfer& job) {
  std::memcpy(job.out.data(), job.in.data(), job.in.bytes());
}

template <>
void kernels::run<target>(const Arange& job) {
  const bool is_exact = !is_floating(job.start.dtype()) && !is_floating(job.step.dtype());
  with_type(job.out.dtype(), [&]<class T>(T) {
    T* const out = job.out.data<T>();
    const auto fill = [&](auto start, auto step) {
      parallel_for(job.out.numel(), elements_per_chunk, [=](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) out[i] = convert<T>(start + i * step);
      });
    };
    is_exact ? fill(job.start.as<int64_t>(), job.step.as<int64_t>())
             : fill(job.start.as<double>(), job.step.as<double>());
  });
}

}  // namespace mg
