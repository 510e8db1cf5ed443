// Softmax, and the classification losses that are built on it.
#pragma once

#include <optional>

#include "tensor/tensor.h"

namespace mg {

Tensor softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});

// `input` is [C], [N, C] or [N, C, ...], and `target` holds class indices in that shape without the C. `weight`, one
// for each class, may be undefined. A mean divides by the total weight of the targets that are not ignored.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                     const std::string& reduction, double label_smoothing);

// The same, for an input that holds log-probabilities.
Tensor nll_loss(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                const std::string& reduction);

}  // namespace mg
