// Kernels that carry a value along one dimension. Every tensor is contiguous.
#pragma once

#include "kernels/reductions.h"

namespace mg::kernels {

// out[i] = factors[i] * out[i - 1] + terms[i], from out[0] = terms[0]. Reversed, it runs from the end, with
// out[i] = factors[i + 1] * out[i + 1] + terms[i]: the transpose.
struct LinearScan {
  Axis axis;
  bool is_reversed;
  Tensor factors, terms, out;

  void operands(OperandVisitor& visit) { visit.read(factors, terms).write(out); }
};

// out[i] = log(exp(out[i - 1]) + exp(in[i])).
struct LogSumScan {
  Axis axis;
  Tensor in, out;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
};

// The int64 position of the largest or smallest element so far. The last of a tie wins, and so does NaN.
struct ExtremeScan {
  Axis axis;
  bool is_max;
  Tensor in, positions;

  void operands(OperandVisitor& visit) { visit.read(in).write(positions); }
};

}  // namespace mg::kernels
