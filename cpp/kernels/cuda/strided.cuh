// Strided operands, as GPU threads read and write them.
#pragma once

#include "kernels/cuda/threads.cuh"
#include "kernels/walk.h"

namespace mg::cuda {

// Turns a position in a shape into an offset in each of several operands.
template <int operand_count>
struct Indexer {
  int ndim = 0;
  Radix sizes[max_dims];
  int64_t strides[max_dims][operand_count];

  // Dimensions are added from the outermost in.
  void add_dimension(int64_t size, const int64_t (&steps)[operand_count]) {
    std::copy_n(steps, operand_count, strides[ndim]);
    sizes[ndim++] = size;
  }

  int64_t count() const {
    int64_t product = 1;
    for (int d = 0; d < ndim; ++d) product *= sizes[d].size;
    return product;
  }

  __device__ void add_offsets(int64_t position, int64_t (&offsets)[operand_count]) const {
    for (int d = ndim - 1; d >= 0; --d) {
      const int64_t index = d > 0 ? pop_digit(position, sizes[d]) : position;
      for (int i = 0; i < operand_count; ++i) offsets[i] += index * strides[d][i];
    }
  }
};

// Casts from and to any dtype. They are compiled once, and the usual case goes around them.
template <class T>
[[gnu::noinline]] __device__ T load_cast(const void* data, DType dtype, int64_t offset) {
  switch (dtype) {
    // clang-format off
#define MG_EACH_TYPE(X) \
  X(bool) X(uint8_t) X(int8_t) X(int16_t) X(int32_t) X(int64_t) X(Half) \
  X(BFloat16) X(float) X(double) X(Complex<float>) X(Complex<double>)
// clang-format on
#define X(Stored)        \
  case dtype_of<Stored>: \
    return convert<T>(static_cast<const Stored*>(data)[offset]);
    MG_EACH_TYPE(X)
#undef X
  }
  return T{};
}

template <class T>
[[gnu::noinline]] __device__ void store_cast(void* data, DType dtype, int64_t offset, T value) {
  switch (dtype) {
#define X(Stored)        \
  case dtype_of<Stored>: \
    return void(static_cast<Stored*>(data)[offset] = convert<Stored>(value));
    MG_EACH_TYPE(X)
#undef X
#undef MG_EACH_TYPE
  }
}

template <class T>
__device__ T load_as(const void* data, DType dtype, int64_t offset) {
  return dtype == dtype_of<T> ? static_cast<const T*>(data)[offset] : load_cast<T>(data, dtype, offset);
}

template <class T>
__device__ void store_as(void* data, DType dtype, int64_t offset, T value) {
  dtype == dtype_of<T> ? void(static_cast<T*>(data)[offset] = value) : store_cast(data, dtype, offset, value);
}

// An operand of any dtype. One on the host is a single value, and travels with the kernel's arguments.
struct Elements {
  void* data;
  DType dtype;
  alignas(8) char value[sizeof(Complex<double>)];

  Elements() = default;
  explicit Elements(const kernels::Strided& operand) : data(operand.first()), dtype(operand.dtype), value{} {
    if (operand.device == Device::cpu) memcpy(value, std::exchange(data, nullptr), item_size(dtype));
  }

  template <class T>
  __device__ T load(int64_t offset) const {
    return load_as<T>(data ? data : value, dtype, offset);
  }

  template <class T>
  __device__ void store(int64_t offset, T result) const {
    store_as(data, dtype, offset, result);
  }
};

// A result and its inputs, walked together. Operand 0 is the result.
template <int operand_count>
struct Operands {
  Indexer<operand_count> indexer;
  Elements elements[operand_count];
  int used;

  Operands(const Shape& shape, const kernels::Strided& out, std::span<const kernels::Strided> inputs)
      : elements{}, used(int(inputs.size()) + 1) {
    const kernels::Walk walk(shape, out, inputs);
    for (int d = 0; d < walk.shape.size(); ++d) {
      int64_t steps[operand_count] = {};
      for (int i = 0; i < used; ++i) steps[i] = walk.operands[i].strides[d];
      indexer.add_dimension(walk.shape[d], steps);
    }
    for (int i = 0; i < used && walk.element_count > 0; ++i) {
      const Shape& strides = walk.operands[i].strides;
      const bool is_one_value = walk.element_count == 1 || strides == Shape::filled(strides.size(), 0);
      const kernels::Strided& operand = i == 0 ? out : inputs[i - 1];
      check(operand.device == Device::cuda || (i > 0 && is_one_value), "a cuda kernel was given a tensor on the cpu");
      elements[i] = Elements(operand);
    }
  }
};

}  // namespace mg::cuda
