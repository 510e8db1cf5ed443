// The kernel of `multilabel_margin_loss`.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// Each row of `labels` lists classes, up to the first number that is none. A label falls short of a class that is not
// listed if its score is not 1 higher. counts[i, c] = how many fall short of c, or minus how many c falls short of.
//
// All are contiguous, of one shape, and not empty. Scores are float64, and the others int64.
struct CountShortfalls {
  Tensor scores, labels, counts;

  void operands(OperandVisitor& visit) { visit.read(scores, labels).write(counts); }
};

}  // namespace mg::kernels
