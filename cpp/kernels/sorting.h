// Kernels that order elements and search among ordered ones. Every tensor is contiguous. NaN is larger than any number.
#pragma once

#include <bit>
#include <limits>
#include <optional>

#include "kernels/lanes.h"
#include "kernels/launch.h"

namespace mg::kernels {

// positions[rows, k] = where the first k elements of each sorted row of in[rows, length] are. Ties keep their order.
struct ArgSort {
  int64_t rows, length, k;
  bool descending;
  Tensor in, positions;

  void operands(OperandVisitor& visit) { visit.read(in).write(positions); }
};

// positions[rows] = the one at `rank` among those of ArgSort, or without a rank, at the lower middle of those that are
// not NaN. Rows are not empty.
struct FindRank {
  int64_t rows, length;
  std::optional<int64_t> rank;
  Tensor in, positions;

  void operands(OperandVisitor& visit) { visit.read(in).write(positions); }
};

// positions[rows, count] = for each of values[rows, count], how many elements of its row of sorted[rows, length] are
// smaller; or are not larger, for `right`.
struct SearchSorted {
  int64_t rows, length, count;
  bool right;
  Tensor sorted, values, positions;

  void operands(OperandVisitor& visit) { visit.read(sorted, values).write(positions); }
};

// Elements become signed integer keys in the same order, so that sorts need only two types.
template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

template <class T>
MG_INLINE KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr Key largest = std::numeric_limits<Key>::max();
    const Key bits = std::bit_cast<Key>(value), magnitude = bits & largest;
    return value != value ? largest : bits < 0 ? -magnitude : magnitude;
  } else {
    return value;
  }
}

// Some binary searches of SearchSorted in one row. They have no branch to mispredict, and none waits for another.
template <int count, class T>
MG_INLINE void find_insertion_points(const T* row, int64_t length, const T* values, bool right, int64_t* positions) {
  KeyOf<T> wanted[count];
  int64_t low[count] = {};
  for (int i = 0; i < count; ++i) wanted[i] = key_of(values[i]);
  for (int64_t span = length; span > 0; span /= 2) {
    KeyOf<T> middle[count];
    T probed[count];
    for (int i = 0; i < count; ++i) probed[i] = row[low[i] + span / 2];
    for (int i = 0; i < count; ++i) middle[i] = key_of(probed[i]);
    for (int i = 0; i < count; ++i)
      low[i] += (span - span / 2) & -int64_t((middle[i] < wanted[i]) | (right & (middle[i] == wanted[i])));
  }
  for (int i = 0; i < count; ++i) positions[i] = low[i];
}

}  // namespace mg::kernels
