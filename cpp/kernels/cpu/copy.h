// Copying rows of elements, with a cast.
#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/walk.h"

namespace mg::cpu::inline MG_TARGET {

// Strides count elements. The rows do not overlap.
using RowCopier = void (*)(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count);
RowCopier row_copier(DType to, DType from);

// Where the elements of a patch lie. Strides count elements.
struct Place {
  Place(char* data, DType dtype, int64_t row_stride, int64_t stride)
      : data(data), size(item_size(dtype)), row_stride(row_stride), stride(stride) {}
  Place(const kernels::Cursor& at, const kernels::Strided& x)
      : Place(at.address(x), x.dtype, kernels::row_stride(x), x.strides.back()) {}

  char* at(int64_t row, int64_t column) const { return data + (row * row_stride + column * stride) * size; }

  char* data;
  int64_t size, row_stride, stride;
};

void copy_patch(RowCopier copy, kernels::Patch patch, const Place& to, const Place& from);

}  // namespace mg::cpu::inline MG_TARGET
