// The GPU's state, and its tensors' exchange with other libraries through DLPack. NumPy does that for the CPU's.
#include "kernels/launch.h"
#include "kernels/settings.h"
#include "python/binder.h"
#include "tensor/cuda_runtime.h"
#include "tensor/overlap.h"

namespace mg::python {
namespace {

// The DLPack standard fixes the layouts of these three: DLTensor, DLManagedTensor and DLManagedTensorVersioned.
struct Description {
  void* data;
  int32_t device_type, device_index, ndim;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;  // null strides mean row-major
  uint64_t byte_offset;
};

struct ManagedTensor {
  Description described;
  void* owner;
  void (*deleter)(ManagedTensor*);
};

struct VersionedTensor {
  uint32_t major, minor;
  void* owner;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Description described;
};

constexpr int32_t dlpack_cpu = 1, dlpack_cuda = 2, dlpack_pinned = 3;
constexpr const char* fresh_name = "dltensor";

uint8_t type_code(DType dtype) {
  enum { signed_integer = 0, unsigned_integer = 1, floating = 2, brain_float = 4, complex = 5, boolean = 6 };
  if (dtype == DType::bfloat16) return brain_float;
  if (is_complex(dtype)) return complex;
  return is_floating(dtype)            ? floating
         : dtype == DType::boolean     ? boolean
         : !traits_of(dtype).is_signed ? unsigned_integer
                                       : signed_integer;
}

Object to_capsule(const Tensor& x) {
  if (kernels::launch_observer) kernels::launch_observer->host_reads(x, "__dlpack__");
  // It holds no Python object, because the other library may drop it without the GIL.
  struct Export {
    std::shared_ptr<Storage> storage;
    Layout layout;
    ManagedTensor managed;
  };
  auto* exported = new Export{x.impl()->storage, x.layout()};
  exported->managed = {
      {x.data(), x.device() == Device::cuda ? dlpack_cuda : dlpack_cpu, 0, x.ndim(), type_code(x.dtype()),
       uint8_t(8 * item_size(x.dtype())), 1, exported->layout.shape.begin(), exported->layout.strides.begin(), 0},
      exported,
      [](ManagedTensor* managed) { delete static_cast<Export*>(managed->owner); }};
  return Object::steal(PyCapsule_New(&exported->managed, fresh_name, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, fresh_name)) return;  // whoever renamed it owns it now
    auto* managed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, fresh_name));
    managed->deleter(managed);
  }));
}

// The tensor takes the capsule over.
template <class Managed>
Tensor take_over(const Object& capsule, Managed* lent, const char* used_name, bool is_read_only) {
  const Description& array = lent->described;
  const Device device = array.device_type == dlpack_cuda ? Device::cuda : Device::cpu;
  if (device == Device::cuda) usable_cuda();
  check<ValueError>(device == Device::cuda || array.device_type == dlpack_cpu || array.device_type == dlpack_pinned,
                    "from_dlpack: the array is on a device of type ", array.device_type, ", which minigrad lacks");
  check(array.device_index == 0, "from_dlpack: minigrad uses only cuda:0, but got cuda:", array.device_index);

  std::optional<DType> dtype;
  for (int i = 0; i < dtype_count; ++i)
    if (array.type_code == type_code(DType(i)) && array.bits == 8 * item_size(DType(i))) dtype = DType(i);
  check<TypeError>(dtype && array.lanes == 1, "from_dlpack: minigrad lacks the array's dtype");
  // A GPU stops for good at a misaligned read.
  char* const data = static_cast<char*>(array.data) + array.byte_offset;
  check<ValueError>(uintptr_t(data) % item_size(*dtype) == 0, "from_dlpack: the array is not aligned; copy it first");

  Layout layout;
  for (int d = 0; d < array.ndim; ++d) layout.shape.push_back(array.shape[d]);
  layout.strides = contiguous_strides(layout.shape);
  if (array.strides) std::copy_n(array.strides, array.ndim, layout.strides.begin());
  const int64_t bytes = checked_numel(layout.shape) ? checked_multiply(extent(layout), item_size(*dtype)) : 0;

  PyCapsule_SetName(capsule.get(), used_name);
  const std::shared_ptr<Managed> lender(lent, [](Managed* returned) {
    if (returned->deleter) returned->deleter(returned);
  });
  auto storage = std::make_shared<Storage>(data, bytes, device, lender, is_read_only);
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), layout, *dtype));
}

// None, with the capsule untouched, unless it is a fresh one.
OptionalTensor from_capsule(const Object& capsule) {
  const auto holds = [&](const char* name) {
    return PyCapsule_IsValid(capsule.get(), name) ? PyCapsule_GetPointer(capsule.get(), name) : nullptr;
  };
  if (void* plain = holds(fresh_name))
    return take_over(capsule, static_cast<ManagedTensor*>(plain), "used_dltensor", false);
  auto* versioned = static_cast<VersionedTensor*>(holds("dltensor_versioned"));
  if (!versioned) return {};
  check<ValueError>(versioned->major == 1, "from_dlpack: minigrad reads version 1 of DLPack, but got version ",
                    int64_t{versioned->major});
  constexpr uint64_t read_only = 1;
  return take_over(capsule, versioned, "used_dltensor_versioned", versioned->flags & read_only);
}

const Family gpu([](Binder& bind) {
  bind.function("why_no_cuda()", "Whether the build, the driver or the device is missing; empty if none is.",
                [] { return why_no_cuda(); });
  bind.function("cuda_device_name()", "The name of the GPU.", [] { return usable_cuda().device_name(); });
  bind.function("cuda_wait()", "Waits for the GPU's queued work.", [] { usable_cuda().wait(); });
  bind.function("allows_tf32()", "Whether the GPU's float32 products may round their factors.",
                [] { return kernels::settings.allows_tf32; });
  bind.function("allow_tf32(allowed)", "See `minigrad.set_float32_matmul_precision`.",
                [](bool allowed) { kernels::settings.allows_tf32 = allowed; });
  bind.function("cuda_counts()", "The kernels launched or captured so far, the graphs launched, and the host's waits.",
                [] { return std::tuple{cuda_counts.kernels, cuda_counts.graphs, cuda_counts.waits}; });
  bind.function("memory_use(device)", "The bytes that tensors hold now, and the most that they have held.",
                [](Device device) {
                  const MemoryUse use = memory_use(device);
                  return std::tuple{use.live, use.peak};
                });
  bind.function("empty_cache(device)", "Gives cached memory back to the system.", empty_cache);
  bind.function("cuda_to_dlpack(input)", "A DLPack capsule for a tensor that NumPy cannot export.", to_capsule);
  bind.function("from_dlpack_capsule(capsule)", "The tensor in a DLPack capsule, or None if NumPy must read it.",
                from_capsule);
});

}  // namespace
}  // namespace mg::python
