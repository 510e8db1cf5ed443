// The seam between ops and backends.
//
// A kernel is a value: a plain struct, declared in this folder, that owns its operands, and whose `operands` method
// says which it reads and writes. The op checks the arguments, allocates the results and calls `launch(device,
// Kernel{...})`, and no element is written any other way. The CPU specialises `run` for each kernel; CUDA sets
// `cuda_kernel`.
#pragma once

#include <functional>

#include "kernels/fields.h"
#include "kernels/widening.h"

namespace mg::kernels {

// The CPU kernels are compiled once for each of these. On Arm, the baseline is NEON.
enum class Target { baseline, avx2, avx512 };

// The widest set that the processor has, or the narrower one that MINIGRAD_ISA names. Set once, at import.
inline Target cpu_target = Target::baseline;
void choose_cpu_target();
std::vector<std::string> supported_cpu_targets();
std::string to_string(Target target);

template <Target target, class Kernel>
void run(const Kernel& kernel);

// Set by the CUDA backend, if it is built, for each kernel that it has.
template <class Kernel>
inline void (*cuda_kernel)(const Kernel&) = nullptr;

// An op whose fused kernel a device lacks falls back on a composition of other ops.
template <class Kernel>
bool has_kernel(Device device) {
  return device == Device::cpu || cuda_kernel<Kernel>;
}

// For a kernel that does a part of its work through another.
template <class Kernel>
void run_on(Device device, const Kernel& kernel) {
  if (device == Device::cuda) {
    check<NotImplementedError>(cuda_kernel<Kernel>, "this op has no kernel on cuda");
    return cuda_kernel<Kernel>(kernel);
  }
#ifdef MG_WIDE_SETS
#ifndef MG_SKIPS_AVX512
  if (cpu_target == Target::avx512) return run<Target::avx512>(kernel);
#endif
  if (cpu_target == Target::avx2) return run<Target::avx2>(kernel);
#endif
  run<Target::baseline>(kernel);
}

// A launch, with the kernel's type erased. It can be kept, and run again.
struct Launch {
  explicit Launch(Device device) : device(device) {}
  virtual ~Launch() = default;
  virtual void run() const = 0;
  virtual void operands(OperandVisitor& visit) = 0;
  virtual void fields(FieldVisitor& visit) = 0;

  Device device;
};

template <class Kernel>
struct LaunchOf final : Launch {
  LaunchOf(Device device, const Kernel& kernel) : Launch(device), kernel(kernel) {}
  void run() const override { run_on(device, kernel); }
  [[gnu::cold]] void operands(OperandVisitor& visit) override { kernel.operands(visit); }
  [[gnu::cold]] void fields(FieldVisitor& visit) override { visit(kernel); }

  Kernel kernel;
};

// Code that reads values on the host, and hands none on to its caller. So a replay can simply call it again.
struct HostCall {
  std::string name;
  std::function<void(const Tensors&)> function;
  const void* owner = nullptr;  // null for a check; else, such as an optimizer, it may write to any lasting tensor
};

// Hears of all that this thread computes. It costs one branch per launch while there is none.
struct LaunchObserver {
  virtual ~LaunchObserver() = default;

  // The observer runs it.
  virtual void launch(std::unique_ptr<Launch> launch) = 0;

  // `reader` is about to see the values of `x` outside any kernel.
  virtual void host_reads(const Tensor& x, const char* reader) = 0;

  // `x` is new, and was filled outside any kernel.
  virtual void host_wrote(const Tensor& x) = 0;

  // The observer makes the call.
  virtual void host_call(HostCall call, const Tensors& tensors) = 0;
};

inline thread_local constinit LaunchObserver* launch_observer = nullptr;

inline void call_on_host(HostCall call, const Tensors& tensors) {
  launch_observer ? launch_observer->host_call(std::move(call), tensors) : call.function(tensors);
}

template <class Kernel>
void launch(Device device, const Kernel& kernel);

template <class Kernel>
[[gnu::noinline, gnu::cold]] void launch_widened(Device device, const Kernel& narrow) {
  Kernel kernel = narrow;
  Widening widening;
  if constexpr (requires { kernel.widen(widening); })
    kernel.widen(widening);
  else
    kernel.operands(widening);
  launch(device, kernel);
  widening.write_back();
}

template <class Kernel>
void launch(Device device, const Kernel& kernel) {
  if (needs_widening(kernel)) [[unlikely]]
    return launch_widened(device, kernel);
  if (launch_observer) [[unlikely]]
    return launch_observer->launch(std::make_unique<LaunchOf<Kernel>>(device, kernel));
  run_on(device, kernel);
}

}  // namespace mg::kernels
