// Pooling and its gradients. Every tensor is contiguous and not empty.
#pragma once

#include "kernels/lanes.h"
#include "kernels/launch.h"
#include "kernels/windows.h"

namespace mg::kernels {

// The positions of one window that are inside the input: first, first + dilation, ... below end.
struct Window {
  int64_t first, end;
  int64_t padded_size;  // counting its padding, but not what `ceil_mode` adds beyond that
};

// input:  [planes, rows.in, columns.in], with fewer than 2^31 elements in a plane
// output: [planes, rows.out, columns.out]
struct PoolShape {
  int64_t planes;
  Sliding rows, columns;
  bool is_adaptive = false;  // the windows then share each axis evenly, and only `in` and `out` count

  MG_INLINE int64_t in_plane() const { return rows.in * columns.in; }
  MG_INLINE int64_t out_plane() const { return rows.out * columns.out; }

  MG_INLINE Window window(const Sliding& axis, int64_t i) const {
    if (is_adaptive) {
      const int64_t first = i * axis.in / axis.out, end = ceil_div((i + 1) * axis.in, axis.out);
      return {first, end, end - first};
    }
    const int64_t start = axis.position(i, 0), end = start + axis.span();
    return {start >= 0 ? start : start + round_up(-start, axis.dilation), std::min(end, axis.in),
            std::min(end, axis.in + axis.padding) - start};
  }
};

// `positions` may be undefined. It gets the int32 place in its plane of each window's last NaN, or else of its first
// maximum, or -1 if the window is all padding.
struct MaxPool {
  PoolShape shape;
  Tensor input, output, positions;

  void operands(OperandVisitor& visit) { visit.read(input).write(output, positions); }
};

// grad_input = 0, then grad_input[positions] += grad_output.
struct MaxPoolGradient {
  PoolShape shape;
  Tensor grad_output, positions, grad_input;

  void operands(OperandVisitor& visit) { visit.read(grad_output, positions).write(grad_input); }
};

// output = input[positions]
struct PickPositions {
  PoolShape shape;
  Tensor input, positions, output;

  void operands(OperandVisitor& visit) { visit.read(input, positions).write(output); }
};

// What the sum of a window is divided by.
struct Divisor {
  bool counts_padding = true;
  int64_t fixed = 0;  // unless 0

  // The divisor is the product of one factor for each axis.
  MG_INLINE int64_t factor(const Window& window, bool is_rows) const {
    return fixed ? (is_rows ? fixed : 1) : counts_padding ? window.padded_size : window.end - window.first;
  }
};

// Computes the output from the input or, if transposed, the input's gradient from the output's. There is no dilation.
struct AveragePool {
  PoolShape shape;
  Divisor divisor;
  bool is_transposed;
  Tensor source, target;

  void operands(OperandVisitor& visit) { visit.read(source).write(target); }
};

}  // namespace mg::kernels
