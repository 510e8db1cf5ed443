// Ops that standardise groups of elements, then scale and shift them. Any weight or bias may be undefined.
#pragma once

#include <optional>

#include "tensor/tensor.h"

namespace mg {

// Over the last dimensions, which must be `normalized_shape`. RMS norm does not subtract the mean.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias, double eps);
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps);

// Over each channel of [N, C, ...]. Training uses the batch's statistics and updates the running ones, if defined.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, bool training, double momentum, double eps);

// Over each of `num_groups` groups of channels in each sample.
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias, double eps);

}  // namespace mg
