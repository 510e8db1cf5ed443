// Argument checks that convolution and pooling share.
#pragma once

#include "kernels/windows.h"
#include "seam/op.h"

namespace mg {

// Declares a layer's 1-d and 2-d ops, whose function takes that number first. It replaces the # in the signature.
template <auto function>
struct TwoRanks {
  TwoRanks(const Declaration& both)
      : one(with_first<function, 1>(), of_rank(both, '1')), two(with_first<function, 2>(), of_rank(both, '2')) {}
  const Op& operator[](int dims) const { return dims == 1 ? one : two; }

  static Declaration of_rank(Declaration declaration, char digit) {
    std::ranges::replace(declaration.signature, '#', digit);
    return declaration;
  }

  Op one, two;
};

// The images of a 1-d or 2-d layer: [batch, channels, spatial...], where the batch is optional.
struct Images {
  // Raises unless `x` has that form, with no empty axis of space.
  Images(const char* op, const Tensor& x, int dims);

  int dims;
  bool is_batched;
  int64_t batch, channels;
  int64_t height, width;  // a sequence has height 1

  // The shape of as many images with other sizes.
  Shape resized(int64_t new_channels, int64_t new_height, int64_t new_width) const;
};

// An argument that has one value for all axes or one for each, as {for rows, for columns}. Raises unless each is at
// least `least` and below 2^31. The rows of a 1-d layer get `least`, which has no effect.
Shape per_axis(const char* op, const char* name, const Shape& values, int dims, int64_t least);

// Sets `axis.out` to the number of windows that fit, given the padding after the input. With `rounds_up`, the last
// window may overhang if it starts before that padding. Raises if none fits.
void count_windows(const char* op, kernels::Sliding& axis, int64_t padding_after, bool rounds_up = false);

// Raises unless the size of an axis is at least 1 and below 2^31.
void check_axis_size(const char* op, const char* what, int64_t size);

}  // namespace mg
