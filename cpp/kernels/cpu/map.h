// The loop behind every elementwise op.
//
// An op supplies only a loop over contiguous spans. `run_map` gives it such spans whatever the operands look like, by
// passing any that are strided, broadcast or of another dtype through small buffers.
#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/elementwise.h"

namespace mg::cpu::inline MG_TARGET {

// If bit i of `repeated` is set, input i is one value, given as `repeat_length` copies.
struct SpanLoop {
  void (*run)(void* out, const void* const* in, unsigned repeated, int64_t count);
  DType result, first, others;
  int repeat_length;
};

SpanLoop span_loop_of(int op, DType dtype);
void run_map(const kernels::Map& map, const SpanLoop& loop);

// A bool is read as its byte, which compilers vectorise more readily.
template <class T>
MG_INLINE T element(const void* span, int64_t i) {
  return T(static_cast<const std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>*>(span)[i]);
}

// Floats go a vector at a time. Mixed widths and integers are left to the compiler, in blocks.
template <class Result, class First>
inline constexpr bool uses_vectors = std::is_floating_point_v<Result> && std::is_same_v<First, Result>;
template <class Result, class First>
inline constexpr int step_length = uses_vectors<Result, First> ? lanes<Result> : 512;

template <class Op, bool is_unrolled, class Result, class First, class T, int... others>
void run_span(void* result, const void* const* spans, unsigned repeated, int64_t count) {
  constexpr int step = step_length<Result, First>;
  Result* const out = static_cast<Result*>(result);
  const void* const in[] = {spans[0], spans[others + 1]...};
  const int64_t moves[] = {repeated & 1 ? 0 : -1, (repeated >> (others + 1) & 1 ? 0 : -1)...};  // masks for positions
  int64_t i = 0;
  if constexpr (uses_vectors<Result, First>) {
    const auto at = [&](int operand) { return static_cast<const T*>(in[operand]) + (i & moves[operand]); };
    if constexpr (is_unrolled) {
      const int64_t steps[] = {step & moves[0], (step & moves[others + 1])...};
      for (; i + 4 * step <= count; i += 4 * step) {
        const T* const from[] = {at(0), at(others + 1)...};
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k)
          store<T>(out + i + k * step,
                   Op::forward(load(from[0] + k * steps[0]), load(from[others + 1] + k * steps[others + 1])...));
      }
    }
    for (; i + step <= count; i += step) store<T>(out + i, Op::forward(load(at(0)), load(at(others + 1))...));
    if (const int64_t rest = count - i)
      store_partial<T>(out + i, Op::forward(load_partial(at(0), rest), load_partial(at(others + 1), rest)...), rest);
  } else {
    for (; i < count; i += step) {
      const int64_t length = std::min<int64_t>(step, count - i);
#pragma GCC ivdep  // an input that overlaps `out` is `out` itself
      for (int64_t j = 0; j < length; ++j)
        out[i + j] = Result(Op::forward(element<First>(in[0], (i & moves[0]) + j),
                                        element<T>(in[others + 1], (i & moves[others + 1]) + j)...));
    }
  }
}

template <class Op, bool is_unrolled, class Result, class First, class T>
constexpr SpanLoop span_loop() {
  return []<int... others>(std::integer_sequence<int, others...>) {
    return SpanLoop{run_span<Op, is_unrolled, Result, First, T, others...>, dtype_of<Result>, dtype_of<First>,
                    dtype_of<T>, step_length<Result, First>};
  }(std::make_integer_sequence<int, Op::arity - 1>{});
}

}  // namespace mg::cpu::inline MG_TARGET
