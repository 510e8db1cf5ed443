// Random ops. Each takes the draw that it is to use, so it is a pure function and generators stay Python's business.
#pragma once

#include "tensor/draw.h"
#include "tensor/tensor.h"

namespace mg {

// Just past the integers that `dtype` holds without a gap.
constexpr int64_t end_of_integers(DType dtype) {
  return dtype == DType::int64 ? INT64_MAX : (int64_t{1} << traits_of(dtype).digits) + is_floating(dtype);
}

Tensor uniform_(const Tensor& self, double low, double high, Draw draw);
Tensor normal_(const Tensor& self, double mean, double deviation, Draw draw);
Tensor random_(const Tensor& self, int64_t low, int64_t high, Draw draw);  // integers in [low, high)
Tensor bernoulli_(const Tensor& self, const Operand& probability, Draw draw);

Tensor randperm(int64_t count, DType dtype, Device device, Draw draw);

// Positions along the last dimension, each drawn in proportion to its weight.
Tensor multinomial(const Tensor& weights, int64_t count, bool replacement, Draw draw);

// Zeroes each element with probability p, and scales the others by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p, Draw draw);

}  // namespace mg
