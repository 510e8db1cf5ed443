#include "kernels/cuda/cub_calls.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

namespace mg::cuda {
namespace {

// Given no working memory, a CUB call only says how much it needs.
template <class Call>
void with_working_memory(const Call& call) {
  size_t bytes = 0;
  const auto run = [&](void* memory) {
    check_status(retry_if_full(cudaErrorMemoryAllocation, [&] { return call(memory, bytes); }));
  };
  ++cuda_counts.kernels;
  run(nullptr);
  run(Buffer<char>(bytes).data());
}

}  // namespace

void SortedPairs::sort(int bits) {
  const uint64_t *keys_in = keys(), *values_in = values();
  side_ = 1 - side_;
  with_working_memory([&](void* memory, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(memory, bytes, keys_in, keys(), values_in, values(), count_, 0,
                                           std::max(bits, 1), stream);
  });
}

void running_totals(int64_t* values, int64_t count) {
  with_working_memory([&](void* memory, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(memory, bytes, values, values, count, stream);
  });
}

}  // namespace mg::cuda
