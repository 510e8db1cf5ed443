// The stand-in for CUB's stable sort, which compares only the given bits of each key.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

struct DeviceRadixSort {
  static cudaError_t SortPairs(void* memory, size_t& bytes, const uint64_t* keys_in, uint64_t* keys_out,
                               const uint64_t* values_in, uint64_t* values_out, int64_t count, int begin_bit,
                               int end_bit, cudaStream_t stream) {
    if (!memory) return bytes = 1, cudaSuccess;
    if (keys_in == keys_out || values_in == values_out || begin_bit >= end_bit || end_bit > 64)
      return cudaErrorInvalidValue;
    stand_in::submit(stream, [=] {
      const auto bits = [&](int64_t i) { return keys_in[i] << (64 - end_bit) >> (64 - end_bit + begin_bit); };
      std::vector<int64_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return bits(a) < bits(b); });
      for (int64_t i = 0; i < count; ++i) keys_out[i] = keys_in[order[i]], values_out[i] = values_in[order[i]];
    });
    return cudaPeekAtLastError();
  }
};

}  // namespace cub
