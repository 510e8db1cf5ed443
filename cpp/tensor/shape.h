// Shapes, strides and lists of dimensions, with overflow-checked arithmetic.
#pragma once

#include <algorithm>
#include <cstring>

#include "tensor/error.h"

namespace mg {

// What users may have, and the room for that and for the dimensions that `vmap` hides.
inline constexpr int max_visible_dims = 8, max_dims = 12;

// Up to `max_dims` integers, held inline.
class Shape {
 public:
  // In two halves, because GCC clears a longer block with `rep stos`, whose start-up is a tenth of a tiny op's time.
  Shape() {
    std::memset(values_, 0, sizeof values_ / 2);
    std::memset(values_ + max_dims / 2, 0, sizeof values_ / 2);
  }
  Shape(std::initializer_list<int64_t> values) : Shape() {
    for (int64_t value : values) push_back(value);
  }
  static Shape filled(int count, int64_t value) {
    Shape shape;
    while (shape.size() < count) shape.push_back(value);
    return shape;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int64_t i) { return values_[i]; }
  const int64_t& operator[](int64_t i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t* begin() { return values_; }
  int64_t* end() { return values_ + size_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }

  void push_back(int64_t value) {
    check(size_ < max_dims, "minigrad supports at most 8 dimensions, and 4 more that vmap hides");
    values_[size_++] = value;
  }
  void insert(int position, int64_t value);
  void erase(int position);
  Shape with(int position, int64_t value) const {
    Shape changed = *this;
    changed[position] = value;
    return changed;
  }

  // The product of the entries in [first, last).
  int64_t product(int first = 0, int last = max_dims) const {
    int64_t result = 1;
    for (int i = first; i < std::min(last, size_); ++i) result *= values_[i];
    return result;
  }

  bool operator==(const Shape& other) const {
    if (size_ != other.size_) return false;
    for (int i = 0; i < size_; ++i)
      if (values_[i] != other.values_[i]) return false;
    return true;
  }

 private:
  int64_t values_[max_dims];
  int size_ = 0;
};

std::string to_string(const Shape& shape);

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum;
  check(!__builtin_add_overflow(a, b, &sum), "size overflow: ", a, " + ", b, " does not fit in 64 bits");
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product;
  check(!__builtin_mul_overflow(a, b, &product), "size overflow: ", a, " * ", b, " does not fit in 64 bits");
  return product;
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// Raises on a negative size, and if the sizes other than zero multiply to more than 64 bits.
int64_t checked_numel(const Shape& shape);

// Turns a possibly negative dimension into [0, ndim). A 0-d tensor answers to 0 and -1.
inline int wrap_dim(const char* op, int64_t dim, int ndim) {
  const int64_t count = std::max(ndim, 1);
  check<IndexError>(dim >= -count && dim < count, op, ": dimension out of range (expected to be in range of [", -count,
                    ", ", count - 1, "], but got ", dim, ")");
  return int(dim < 0 ? dim + count : dim);
}

// Bit d is set for each listed dimension. Raises on a repeat.
unsigned dim_mask(const char* op, const Shape& dims, int ndim);

Shape contiguous_strides(const Shape& shape);
Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

// The strides under which a tensor of `shape` reads as one of `target`, to which it must broadcast.
Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& target);

// The dimensions from the largest stride to the smallest; ties keep their order.
Shape memory_order(const Shape& strides);

}  // namespace mg
