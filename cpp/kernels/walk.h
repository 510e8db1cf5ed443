// The order in which a kernel visits the elements of several strided operands.
#pragma once

#include "kernels/elementwise.h"

namespace mg::kernels {

// Dimensions are sorted to follow the result's memory, and merged wherever every operand steps evenly across them,
// which makes the rows (the last dimension) as long as they can be. Operand 0 is the result.
struct Walk {
  Walk(const Shape& shape, const Strided& out, std::span<const Strided> inputs);

  int64_t row_length() const { return shape.back(); }

  Shape shape;  // never empty
  Strided operands[max_operands + 1];
  int operand_count;
  int64_t element_count;
};

// Elements that follow each other in a walk: a part of one row, or some whole rows at even steps.
struct Patch {
  int64_t rows, length;

  int64_t count() const { return rows * length; }
};

// From one row of a patch to the next, in elements.
inline int64_t row_stride(const Strided& x) { return x.strides.size() > 1 ? x.strides[x.strides.size() - 2] : 0; }

// A position in a walk.
class Cursor {
 public:
  Cursor(const Walk& walk, int64_t position) : shape_(walk.shape), last_(shape_.size() - 1) { advance(position); }

  int64_t left_in_row() const { return shape_[last_] - index_[last_]; }

  // The largest that starts here and has at most `count` elements.
  Patch patch(int64_t count) const {
    const int64_t length = left_in_row();
    if (last_ == 0 || index_[last_] > 0 || count < 2 * length) return {1, std::min(count, length)};
    return {std::min(count / length, shape_[last_ - 1] - index_[last_ - 1]), length};
  }

  void advance(int64_t count) {
    index_[last_] += count;
    for (int d = last_; d > 0 && index_[d] >= shape_[d]; --d) {
      const int64_t carry = index_[d] == shape_[d] ? 1 : index_[d] / shape_[d];
      index_[d] -= carry * shape_[d];
      index_[d - 1] += carry;
    }
  }

  char* address(const Strided& operand) const {
    int64_t offset = 0;
    for (int d = 0; d <= last_; ++d) {
      offset += index_[d] * operand.strides[d];
      asm("" : "+r"(offset));  // keeps the loop scalar: a vector's load would wait for the indices just stored
    }
    return static_cast<char*>(operand.data) + offset * item_size(operand.dtype);
  }

 private:
  const Shape& shape_;
  const int last_;
  int64_t index_[max_dims] = {};
};

}  // namespace mg::kernels
