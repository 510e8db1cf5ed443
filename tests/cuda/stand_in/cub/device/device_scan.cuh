// The stand-in for CUB's running sum, which may write over its input.
#pragma once

#include <cuda_runtime.h>

#include <numeric>

namespace cub {

struct DeviceScan {
  static cudaError_t InclusiveSum(void* memory, size_t& bytes, const int64_t* in, int64_t* out, int64_t count,
                                  cudaStream_t stream) {
    if (!memory) return bytes = 1, cudaSuccess;
    stand_in::submit(stream, [=] { std::partial_sum(in, in + count, out); });
    return cudaPeekAtLastError();
  }
};

}  // namespace cub
