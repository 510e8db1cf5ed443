// Softmax and the classification losses. Every tensor is contiguous, and the axis runs over the classes.
#pragma once

#include "kernels/bounds.h"
#include "kernels/reductions.h"

namespace mg::kernels {

// out = softmax(in), or its logarithm.
struct Softmax {
  bool is_log;
  Axis axis;
  Tensor in, out;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
};

// The gradient of Softmax's input, from its result and that result's gradient.
struct SoftmaxBackward {
  bool is_log;
  Axis axis;
  Tensor grad, out, grad_in;

  void operands(OperandVisitor& visit) { visit.read(grad, out).write(grad_in); }
};

// An int64 class for each of [outer, inner], and optionally a weight for each class.
struct Labels {
  Tensor classes, weight;
  IndexBounds bounds;
  int64_t ignore_index;
};

// A sample's loss is -sum(t * log p) / divisor, where t[c] = weight[c] * ((1 - smoothing) * [c is the label] +
// smoothing / class_count). `losses` gets one for each sample, or their sum if `sums`. The divisor is 1, or if
// `averages` the total weight of the labels. It checks the labels.
//
// The derivative of each sample's loss costs little while its row is at hand, so `slopes` gets it too, if defined.
struct ClassLoss {
  bool from_logits;  // log p = log_softmax(scores); otherwise log p = scores
  Axis axis;
  Labels labels;
  double smoothing;
  bool sums, averages;
  Tensor scores, losses, slopes;

  void operands(OperandVisitor& visit) { visit.read(labels.classes, labels.weight, scores).write(losses, slopes); }
};

}  // namespace mg::kernels
