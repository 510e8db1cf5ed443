#include "kernels/cuda/runtime.cuh"

#include <utility>

namespace mg::cuda {
namespace {

Fault* fault = nullptr;

// Whether the kernels were compiled with `wait_for_earlier_kernels`. One stands for all of them.
bool starts_early(void* kernel) {
  static const bool is_able = [&] {
    cudaFuncAttributes attributes;
    check_status(cudaFuncGetAttributes(&attributes, kernel));
    return attributes.ptxVersion >= 90;
  }();
  return is_able;
}

class Runtime final : public CudaRuntime {
 public:
  std::string why_unavailable() const override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) return "";
    if (status == cudaSuccess || status == cudaErrorNoDevice) return "the NVIDIA driver sees no device";
    if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary)
      return "the NVIDIA driver is missing, or older than CUDA " + std::to_string(CUDART_VERSION / 1000) + " needs";
    return std::string("the NVIDIA driver did not start: ") + cudaGetErrorString(status);
  }

  std::string device_name() const override {
    cudaDeviceProp properties;
    check_status(cudaGetDeviceProperties(&properties, 0));
    return properties.name;
  }

  void* allocate(int64_t bytes) override {
    check_device();
    void* block = nullptr;
    const cudaError_t status = cudaMalloc(&block, bytes);
    if (status != cudaErrorMemoryAllocation) return check_status(status), block;
    cudaGetLastError();
    return nullptr;
  }

  // cudaFree waits for queued work. It fails only after a fork or at exit, when there is nothing left to free.
  void release(void* block) noexcept override { cudaFree(block); }

  // The caller may reuse `from` at once. The runtime has read pageable memory by the time it returns, but it reads
  // pinned memory, which another library may have lent, only when the copy's turn comes.
  void upload(void* to, const void* from, int64_t bytes) override {
    check_device();
    cudaPointerAttributes source;
    check_status(cudaPointerGetAttributes(&source, from));
    check_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice));
    if (source.type != cudaMemoryTypeUnregistered) wait();
  }

  void download(void* to, const void* from, int64_t bytes) override {
    check_device();
    check_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost));
    wait();
  }

  void wait() override {
    check_device();
    ++cuda_counts.waits;
    check_status(cudaStreamSynchronize(nullptr));
    if (fault && std::exchange(fault->is_set, false)) fault->bounds.reject(fault->index);
  }
};

[[maybe_unused]] const bool is_installed = (cuda_runtime = new Runtime);

}  // namespace

void check_status(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // The runtime keeps an error until it is read, and CUB would report it as its own.
  check<OutOfMemoryError>(status != cudaErrorMemoryAllocation, "out of memory: the runtime cannot allocate on cuda");
  check(status != cudaErrorInitializationError,
        "CUDA did not start. A process forked after its parent used CUDA cannot use it: keep a DataLoader's data on "
        "the cpu, or start processes with 'spawn'");
  fail("CUDA error: ", cudaGetErrorString(status));
}

void check_device() {
  int current = 0;
  check_status(cudaGetDevice(&current));
  check(current == 0, "minigrad uses only cuda:0, but another library made cuda:", current,
        " this thread's device; choose the GPU with CUDA_VISIBLE_DEVICES");
}

void queue(const KernelCall& call) {
  check_device();
  check(call.blocks <= INT32_MAX, "a cuda kernel needs more blocks than a grid can have");
  ++cuda_counts.kernels;
  cudaLaunchAttribute early_start{};
  early_start.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early_start.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(call.blocks)), config.blockDim = dim3(call.threads), config.stream = stream;
  config.attrs = &early_start, config.numAttrs = starts_early(call.kernel);
  const auto launch = [&] { return cudaLaunchKernelExC(&config, call.kernel, call.arguments); };
  check_status(retry_if_full(cudaErrorMemoryAllocation, launch));
}

Fault* pending_fault() {
  if (!fault) {
    // With unified addressing, which every 64-bit CUDA process has, kernels use the host's pointer as it is.
    void* memory;
    check_status(cudaHostAlloc(&memory, sizeof(Fault), cudaHostAllocMapped));
    fault = new (memory) Fault{};
  }
  return fault;
}

}  // namespace mg::cuda
