// How a tensor lies in memory: the order of its elements, and their bytes.
#pragma once

#include <optional>

#include "tensor/tensor.h"

namespace mg {

// An order of elements in memory, by PyTorch's name for it. It never changes a tensor's values.
using MemoryFormat = std::optional<std::string>;

// `x` itself if its elements are in that order, and otherwise a copy in which they are.
Tensor in_format(const Tensor& x, const MemoryFormat& format);

// Bits have no derivative, so the result is off the tape. The last dimension makes up for a change of size.
Tensor reinterpreted(const Tensor& x, DType dtype);

}  // namespace mg
