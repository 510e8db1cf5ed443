// Ops that make tensors from numbers.
#pragma once

#include "tensor/tensor.h"

namespace mg {

// Where the tensors that Python makes go, unless it names a device.
inline Device default_device = Device::cpu;

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device);
inline Tensor zeros(const Shape& shape, DType dtype, Device device) { return full(shape, 0, dtype, device); }

// Contiguous zeros with the dtype and device of `like`.
inline Tensor zeros_as(const Tensor& like, const Shape& shape) { return zeros(shape, like.dtype(), like.device()); }

// start, start + step, ...: `count` values.
Tensor arange(Scalar start, Scalar step, int64_t count, DType dtype, Device device);

// Whatever reads a tensor's values outside a kernel asks here first. Gives them in the CPU's memory.
Tensor read_on_host(const Tensor& x, const char* reader);

// The value of a tensor with one element.
Scalar item(const Tensor& x);

}  // namespace mg
