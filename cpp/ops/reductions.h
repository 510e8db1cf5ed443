// Ops that combine the elements along some dimensions. An empty list of dimensions means all of them.
#pragma once

#include <optional>

#include "tensor/tensor.h"

namespace mg {

// Sums and products of booleans and integers are int64. With a `dtype`, both the input and the result are cast to it.
Tensor sum(const Tensor& x, const Shape& dims = {}, bool keepdim = false, std::optional<DType> dtype = {});
Tensor mean(const Tensor& x, const Shape& dims = {}, bool keepdim = false, std::optional<DType> dtype = {});
Tensor prod(const Tensor& x, const Shape& dims = {}, bool keepdim = false, std::optional<DType> dtype = {});

// For floats. It is never recorded: the ops in ops/norms.h have rules of their own.
Tensor sum_of_squares(const Tensor& x, const Shape& dims, bool keepdim);

// Tied elements share the gradient evenly.
Tensor amax(const Tensor& x, const Shape& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Shape& dims = {}, bool keepdim = false);

// The first of tied positions. Without a dimension, the position in the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim = false);

Tensor cumsum(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});

// The kernels read contiguous memory. If that copy of `x` would be large, and far larger than its data, as it is after
// `expand` or `unfold`, this gives the dimension along which to halve it first.
std::optional<int> dim_to_halve(const Tensor& x, unsigned allowed = ~0u);
Tensors halves(const Tensor& x, int dim);

// Undoes broadcasting: sums `x` down to a shape that broadcasts to its own.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace mg
