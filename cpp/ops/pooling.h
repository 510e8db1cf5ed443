// Pooling over `dims` axes of space, which is 1 or 2. The batch is optional. An empty stride is the kernel's size.
#pragma once

#include "seam/value.h"

namespace mg {

// The maxima come as a tensor or, with `return_indices`, as a pair with their int64 places in their planes.
// The first of tied elements gets the whole gradient. NaN beats every number, and padding never wins.
Value max_pool(int dims, const Tensor& x, const Shape& kernel_size, const Shape& stride, const Shape& padding,
               const Shape& dilation, bool ceil_mode, bool return_indices);

Tensor avg_pool(int dims, const Tensor& x, const Shape& kernel_size, const Shape& stride, const Shape& padding,
                bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override);

// These choose the windows that give an output of the wanted size.
Value adaptive_max_pool(int dims, const Tensor& x, const Shape& output_size, bool return_indices);
Tensor adaptive_avg_pool(int dims, const Tensor& x, const Shape& output_size);

}  // namespace mg
