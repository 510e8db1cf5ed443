// Questions about the memory that a layout covers.
#pragma once

#include "tensor/tensor.h"

namespace mg {

// The number of storage elements from the first element to just past the last. Strides are never negative.
int64_t extent(const Layout& layout);

// Whether the elements fill a block exactly, in some order of the dimensions.
bool is_dense(const Tensor& x);

// False only if no two elements of `x` share an address, as they do after `expand`.
bool may_overlap_itself(const Tensor& x);

// The same layout, with each element that `expand` repeated named once.
Layout without_repeats(Layout layout);

// False only if `a` and `b` have no address in common.
bool may_overlap(const Tensor& a, const Tensor& b);

// Whether each element of `a` is the same memory as the matching element of `b`.
bool same_elements(const Tensor& a, const Tensor& b);

}  // namespace mg
