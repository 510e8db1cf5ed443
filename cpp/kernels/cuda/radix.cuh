// Turning a thread's number into coordinates. A GPU has no instruction that divides integers.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>

namespace mg::cuda {

// Takes the last digit, in base `size`, off an index that is not negative.
__device__ inline int64_t pop_digit(int64_t& index, int64_t size) {
  const int64_t rest = (index | size) >> 32 ? index / size : int64_t{uint32_t(index) / uint32_t(size)};
  const int64_t digit = index - rest * size;
  index = rest;
  return digit;
}

// A base that the host prepares, so that an index below 2^31 is divided by one multiplication (Granlund and
// Montgomery, 1994).
struct Radix {
  Radix() = default;
  Radix(int64_t size) : size(size), inverse(0), shift(31) {
    if (size < 1 || size >> 31) return;
    shift = std::bit_width(uint64_t(size - 1));
    inverse = uint32_t((((uint64_t{1} << shift) - size) << 32) / size + 1);
  }

  int64_t size;
  uint32_t inverse, shift;
};

__device__ inline int pop_digit(int& index, const Radix& base) {
  const int rest = (__umulhi(index, base.inverse) + index) >> base.shift;
  const int digit = index - rest * int(base.size);
  index = rest;
  return digit;
}

__device__ inline int64_t pop_digit(int64_t& index, const Radix& base) {
  if (index >> 31) [[unlikely]] {
    const int64_t digit = index % base.size;
    index /= base.size;
    return digit;
  }
  int narrow = int(index);
  const int digit = pop_digit(narrow, base);
  index = narrow;
  return digit;
}

}  // namespace mg::cuda
