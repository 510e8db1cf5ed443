// Complex tensors as pairs of real numbers, and what is built on that. Their arithmetic is in elementwise/complex.h.
#pragma once

#include "tensor/tensor.h"

namespace mg {

// Views, between [...] complex numbers and [..., 2] real ones.
Tensor view_as_real(const Tensor& z);
Tensor view_as_complex(const Tensor& pairs);

// A real tensor is its own real part, and its own conjugate.
Tensor real_part(const Tensor& z);
Tensor imaginary_part(const Tensor& z);
Tensor conj(const Tensor& z);

Tensor complex_matmul(const Tensor& a, const Tensor& b);

// Over one dimension, which is kept, or over all.
Tensor complex_prod(const Tensor& z, const Shape& dims);

// `view_again` and `continue_history` (see in_place.h), where one of a view and its base is complex and the other real.
Tensor view_parts_again(const Tensor& base, const Tensor& view);
void continue_history_of_parts(const Tensor& base, const Tensor& view, const Tensor& result);

}  // namespace mg
