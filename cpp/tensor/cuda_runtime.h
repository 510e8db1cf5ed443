// What tensors need from a GPU. The optional CUDA backend installs an implementation when it is loaded.
#pragma once

#include "tensor/error.h"

namespace mg {

struct CudaRuntime {
  virtual ~CudaRuntime() = default;

  // Empty if there is a device to use.
  virtual std::string why_unavailable() const = 0;
  virtual std::string device_name() const = 0;

  virtual void* allocate(int64_t bytes) = 0;  // null if the memory is full
  virtual void release(void* block) noexcept = 0;

  virtual void upload(void* to, const void* from, int64_t bytes) = 0;

  // These wait for all queued work, and raise any index that it found out of range.
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  virtual void wait() = 0;
};

inline CudaRuntime* cuda_runtime = nullptr;

// While a graph is captured, its kernels' working memory comes from here, because the graph goes on using it.
struct BlockLender {
  virtual void* lend(int64_t bytes) = 0;
};
inline thread_local constinit BlockLender* cuda_block_lender = nullptr;

// What has been asked of the GPU so far. A kernel counts when it is launched or captured, and so does a library's call.
struct CudaCounts {
  int64_t kernels, graphs, waits;
};
inline CudaCounts cuda_counts;

// Says whether the build, the driver or the device is missing; empty if none is. The first call starts the driver.
inline const std::string& why_no_cuda() {
  static const std::string reason =
      cuda_runtime ? cuda_runtime->why_unavailable() : "this build of minigrad has no CUDA backend; see docs/cuda.md";
  return reason;
}

inline CudaRuntime& usable_cuda() {
  check(why_no_cuda().empty(), "CUDA is not available: ", why_no_cuda());
  return *cuda_runtime;
}

}  // namespace mg
