// What the CUDA kernels need from the runtime: error checks, working memory, and faults that are reported late.
//
// All work is queued on the default stream. The host waits only in `CudaRuntime::wait`, and memory that a queued kernel
// still uses may be handed out again at once, because whatever uses it next is queued behind.
#pragma once

#include <cuda_runtime.h>

#include "kernels/bounds.h"
#include "kernels/launch.h"
#include "tensor/cuda_runtime.h"

namespace mg::cuda {

void check_status(cudaError_t status);

// Raises unless this thread's work would go to cuda:0. The current device is shared with every other library.
void check_device();

// Where this thread's work goes: the default stream, unless a graph is being captured.
inline thread_local constinit cudaStream_t stream = nullptr;

struct KernelCall {
  void* kernel;
  int64_t blocks;
  int threads;
  void** arguments;
};
void queue(const KernelCall& call);

// A kernel's first launch, and cuBLAS, take memory of their own, which the cache may be holding.
template <class Status, class Call>
Status retry_if_full(Status full, const Call& call) {
  if (const Status status = call(); status != full) return status;
  cudaGetLastError();
  empty_cache(Device::cuda);
  return call();
}

// The elements of a tensor that a kernel will touch; null for an undefined one.
template <class T>
T* data(const Tensor& x) {
  check(!x.defined() || x.device() == Device::cuda, "a cuda kernel was given a tensor on the cpu");
  return x.data<T>();
}

// `count` uninitialised elements of device memory, until the end of the scope.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count) : storage_(checked_multiply(count, sizeof(T)), Device::cuda) {}
  T* data() const { return static_cast<T*>(storage_.data); }

 private:
  Storage storage_;
};

// The first index that a kernel found out of range. Kernels write it to pinned host memory and skip the element, and
// the next wait raises it. No kernel traps, so the device stays usable.
struct Fault {
  kernels::IndexBounds bounds;
  int64_t index;
  bool is_set;

  // Only one thread of a kernel may call this.
  __device__ void report(const kernels::IndexBounds& violated, int64_t value) {
    if (!is_set) bounds = violated, index = value, is_set = true;
  }
};
Fault* pending_fault();

// Makes functions that take a kernel's arguments the CUDA backend's version of those kernels.
struct Provide {
  template <class... Kernel>
  explicit Provide(void (*... run)(const Kernel&)) {
    ((kernels::cuda_kernel<Kernel> = run), ...);
  }
};

// Picks the float32 or the float64 instance of a function template.
#define MG_FOR_FLOAT_TYPE(dtype, function) ((dtype) == DType::float32 ? function<float> : function<double>)

}  // namespace mg::cuda
