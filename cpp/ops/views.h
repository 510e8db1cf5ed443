// Ops that show the same memory in another layout. Dimensions may be negative.
#pragma once

#include <optional>

#include "tensor/tensor.h"

namespace mg {

// The same elements, off the tape.
Tensor detach(const Tensor& x);

// One size may be -1. `view` raises where `reshape` would have to copy.
Tensor view(const Tensor& x, const Shape& shape);
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x, int64_t first = 0, int64_t last = -1);
Tensor squeeze(const Tensor& x, const Shape& dims);
Tensor squeeze_some_or_all(const Tensor& x, const std::optional<Shape>& dims);
Tensor unsqueeze(const Tensor& x, int64_t dim);

Tensor expand(const Tensor& x, const Shape& shape);
Tensor permute(const Tensor& x, const Shape& dims);
Tensor transpose(const Tensor& x, int64_t first, int64_t second);
inline Tensor transposed(const Tensor& x) { return transpose(x, -2, -1); }

Tensor select(const Tensor& x, int64_t dim, int64_t index);
Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step = 1);  // clamps, as Python does
Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length);
Tensor diagonal(const Tensor& x, int64_t offset, int64_t first, int64_t second);
Tensor unfold(const Tensor& x, int64_t dim, int64_t size, int64_t step);
Tensor as_strided(const Tensor& x, const Shape& size, const Shape& stride, std::optional<int64_t> offset);
Tensors split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim);
Tensors unbind(const Tensor& x, int64_t dim);

}  // namespace mg
