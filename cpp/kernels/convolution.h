// Convolution and its two gradients. Every tensor is contiguous and not empty; a bias may be undefined.
#pragma once

#include "kernels/launch.h"
#include "kernels/windows.h"

namespace mg::kernels {

// input:  [batch, groups, in_channels, rows.in, columns.in]
// weight: [groups, out_channels, in_channels, rows.taps, columns.taps]
// output: [batch, groups, out_channels, rows.out, columns.out]
struct ConvolutionShape {
  int64_t batch, groups, in_channels, out_channels;
  Sliding rows, columns;

  int64_t taps() const { return rows.taps * columns.taps; }
  int64_t weights() const { return groups * out_channels * in_channels * taps(); }
  auto operator<=>(const ConvolutionShape&) const = default;

  // A GPU multiplies the 16-bit floats of wide layers as they are. Narrow layers are faster in its direct kernels.
  bool needs_widening(const Tensor& operand) const {
    const bool suits_matrix_units = operand.device() == Device::cuda && std::min(in_channels, out_channels) >= 32;
    return !is_native(operand.dtype()) && !(is_16_bit_float(operand.dtype()) && suits_matrix_units);
  }
};

// Computes the output from the input or, if transposed, the input's gradient from the output's. Either way it adds
// one bias to each channel of the target.
struct Convolve {
  ConvolutionShape shape;
  bool is_transposed;
  Tensor source, weight, bias, target;

  void operands(OperandVisitor& visit) { visit.read(source, weight, bias).write(target); }
  bool needs_widening() const { return shape.needs_widening(target); }
};

// The gradients of the weight and the bias, from the input and the output's gradient.
struct ConvolutionWeightGradient {
  ConvolutionShape shape;
  Tensor input, grad_output, grad_weight, grad_bias;

  void operands(OperandVisitor& visit) { visit.read(input, grad_output).write(grad_weight, grad_bias); }
  bool needs_widening() const { return shape.needs_widening(grad_output); }
};

// A backend tries these first. They return false, having done nothing, unless the convolution is a matrix product.
bool run_as_product(const Convolve& kernel);
bool run_as_product(const ConvolutionWeightGradient& kernel);

}  // namespace mg::kernels
