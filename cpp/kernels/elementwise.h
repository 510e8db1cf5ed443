// Kernels that compute each element of the result from the matching elements of the inputs.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

inline constexpr int max_operands = 4;

// Memory read at a kernel's shape. A stride of 0 repeats an element; a negative one walks backward.
struct Strided : Address {
  Strided() = default;
  Strided(const Tensor& x, const Shape& strides) : Address(x), dtype(x.dtype()), device(x.device()), strides(strides) {}

  // Makes an empty operand one number, which it holds itself.
  void repeat(Scalar value, DType type, int ndim) {
    value.store(number, dtype = type);
    while (strides.size() < ndim) strides.push_back(0);
  }
  // Makes it walk backward along a dimension of this size, which is not 0.
  void reverse(int dim, int64_t size) {
    data = static_cast<char*>(data) + (size - 1) * strides[dim] * item_size(dtype);
    strides[dim] = -strides[dim];
  }
  void* first() const { return data ? data : const_cast<char*>(number); }
  void fields(FieldVisitor& visit) {
    visit(static_cast<Address&>(*this), dtype, device, strides);
    if (!storage) visit.bytes(number, item_size(dtype));
  }

  DType dtype{};
  Device device = Device::cpu;  // a GPU's kernel may read one value from the CPU
  Shape strides;
  alignas(8) char number[16] = {};
};

inline Strided strided(const Tensor& x, const Shape& shape) {
  return {x, x.shape() == shape ? x.strides() : broadcast_strides(x.shape(), x.strides(), shape)};
}

// out = op(inputs...), computed in `dtype` and cast on the way in and out. An input may be `out` itself.
struct Map {
  int op;  // its position in ops/elementwise/list.h
  DType dtype;
  Shape shape;
  Strided out, sources[max_operands];
  int input_count;

  std::span<const Strided> inputs() const { return {sources, size_t(input_count)}; }
  void operands(OperandVisitor& visit) { visit.read(sources[0], sources[1], sources[2], sources[3]).write(out); }
  void fields(FieldVisitor& visit) { visit(op, dtype, shape, out, sources, input_count); }
};

// The same, for an op that computes in a complex dtype.
struct ComplexMap : Map {};

// Sets the only element of a tensor on the CPU.
struct Store {
  Scalar value;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.write(out); }
  bool needs_widening() const { return false; }
};

// Copies the bytes of a dense tensor to one of the same layout on the other device.
struct Transfer {
  Tensor in, out;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
  bool needs_widening() const { return false; }
};

// out = in, cast. The two do not overlap.
struct Copy {
  Shape shape;
  Strided out;
  Strided in;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
};

// out[i] = start + i * step, for a contiguous `out`.
struct Arange {
  Tensor out;
  Scalar start, step;

  void operands(OperandVisitor& visit) { visit.write(out); }
};

}  // namespace mg::kernels
