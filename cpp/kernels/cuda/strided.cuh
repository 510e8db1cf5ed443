// Strided operands, as GPU threads read and write them.
#pragma once

#include "kernels/cuda/threads.cuh"
#include "kernels/walk.h"

namespace mg::cuda {

// Turns a position in a shape into an offset in each of several operands.
template <int operand_count>
struct Indexer {
  int ndim = 0;
  int64_t sizes[max_dims], strides[max_dims][operand_count];

  // Dimensions are added from the outermost in.
  void add_dimension(int64_t size, const int64_t (&steps)[operand_count]) {
    std::copy_n(steps, operand_count, strides[ndim]);
    sizes[ndim++] = size;
  }

  int64_t count() const {
    int64_t product = 1;
    for (int d = 0; d < ndim; ++d) product *= sizes[d];
    return product;
  }

  __device__ void add_offsets(int64_t position, int64_t (&offsets)[operand_count]) const {
    for (int d = ndim - 1; d >= 0; --d) {
      const int64_t index = d > 0 ? pop_digit(position, sizes[d]) : position;
      for (int i = 0; i < operand_count; ++i) offsets[i] += index * strides[d][i];
    }
  }
};

// An operand of any dtype. One on the host is a single value, and travels with the kernel's arguments.
struct Elements {
  void* data;
  DType dtype;
  uint64_t value;

  Elements() = default;
  explicit Elements(const kernels::Strided& operand) : data(operand.first()), dtype(operand.dtype), value(0) {
    check<NotImplementedError>(is_native(dtype), dtype, " tensors are not supported on cuda");
    if (operand.device == Device::cuda) return;
    memcpy(&value, std::exchange(data, nullptr), item_size(dtype));
  }

  template <class Stored>
  __device__ Stored read(int64_t offset) const {
    if (data) return static_cast<const Stored*>(data)[offset];
    Stored stored;
    memcpy(&stored, &value, sizeof stored);
    return stored;
  }

  template <class T>
  __device__ T load(int64_t offset) const {
    if (dtype == DType::float32) return convert<T>(read<float>(offset));
    if (dtype == DType::float64) return convert<T>(read<double>(offset));
    if (dtype == DType::int64) return convert<T>(read<int64_t>(offset));
    return dtype == DType::int32 ? convert<T>(read<int32_t>(offset)) : convert<T>(read<uint8_t>(offset));
  }

  template <class T>
  __device__ void store(int64_t offset, T result) const {
    if (dtype == DType::float32)
      static_cast<float*>(data)[offset] = convert<float>(result);
    else if (dtype == DType::float64)
      static_cast<double*>(data)[offset] = convert<double>(result);
    else if (dtype == DType::int64)
      static_cast<int64_t*>(data)[offset] = convert<int64_t>(result);
    else if (dtype == DType::int32)
      static_cast<int32_t*>(data)[offset] = convert<int32_t>(result);
    else
      static_cast<uint8_t*>(data)[offset] = dtype == DType::uint8 ? convert<uint8_t>(result) : result != T{};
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
