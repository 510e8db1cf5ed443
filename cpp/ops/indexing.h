// Ops that read and write elements at the positions that other tensors name. Repeated positions add up their
// gradients, and the last write to one wins.
#pragma once

#include <optional>

#include "ops/copies.h"
#include "ops/elementwise.h"

namespace mg {

// out[i][j] = x[i][index[i][j]], for dim = 1; the scatters write to the same places.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Operand& source);
Tensor scatter_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);

// Whole slices along one dimension, named by a vector.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
Tensor index_copy_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
Tensor index_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
Tensor index_fill_(const Tensor& self, int64_t dim, const Tensor& index, const Operand& value);

// One row of `weight` for each element of `index`. The row `padding` gets no gradient.
Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<int64_t> padding);

// x[indices]. Each is a tensor of integers for one dimension, a mask for as many as it has, or undefined for `:`.
Tensor index(const Tensor& x, const Tensors& indices);
Tensor index_put_(const Tensor& self, const Tensors& indices, const Tensor& values, bool accumulate);

Tensor masked_select(const Tensor& x, const Tensor& mask);
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);
Tensor masked_fill_(const Tensor& self, const Tensor& mask, const Operand& value);

// Zeroes what lies above, or below, one diagonal of each matrix. Diagonals above the main one are positive.
Tensor tril(const Tensor& x, int64_t diagonal);
Tensor triu(const Tensor& x, int64_t diagonal);

// [count, ndim]: the indices of the elements that are not zero.
Tensor nonzero(const Tensor& x);

template <auto write, class... Rest>
constexpr auto on_a_copy_of(Tensor (*)(const Tensor&, Rest...)) {
  return +[](const Tensor& x, Rest... rest) { return write(x.is_contiguous() ? clone(x) : contiguous(x), rest...); };
}

// Declares `name_`, which writes to its tensor, and `name`, which does the same to a copy.
template <auto write>
struct BothForms {
  BothForms(const std::string& name, const std::string& parameters, const char* doc)
      : in_place(write, {name + "_(self, " + parameters + ")", doc, "", is_composed | method_only}),
        copying(on_a_copy_of<write>(write), {name + "(input, " + parameters + ")", doc, "", is_composed}) {}

  Op in_place, copying;
};

// A number or a 0-d tensor, as a 0-d tensor of the dtype of `like`.
Tensor single_value(const char* op, const Operand& value, const Tensor& like);

}  // namespace mg
