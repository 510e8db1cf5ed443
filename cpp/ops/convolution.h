// Convolution over `dims` axes of space, which is 1 or 2. The batch is optional, and the bias may be undefined.
#pragma once

#include "seam/value.h"

namespace mg {

// The padding is sizes, or "valid" for none, or "same" for as much as keeps the size of the input.
// weight: [out_channels, in_channels / groups, taps...]
Tensor convolution(int dims, const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& stride,
                   const Value& padding, const Shape& dilation, int64_t groups);

// The gradient of `convolution` with respect to its input, as a layer. weight: [in_channels, out_channels / groups,
// taps...]
Tensor transposed_convolution(int dims, const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& stride,
                              const Shape& padding, const Shape& output_padding, int64_t groups, const Shape& dilation);

}  // namespace mg
