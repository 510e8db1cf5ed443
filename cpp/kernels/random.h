// Kernels that fill a contiguous tensor from one draw, and the masking that dropout does with such a sample.
#pragma once

#include "kernels/launch.h"
#include "kernels/philox.h"

namespace mg::kernels {

// Floats in [low, high).
struct Uniform {
  Draw draw;
  double low, high;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.write(out); }
};

struct Normal {
  Draw draw;
  double mean, deviation;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.write(out); }
};

// int64 values in [low, low + count).
struct Integers {
  Draw draw;
  int64_t low;
  uint64_t count;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.write(out); }
};

// Booleans that are true with the given probability.
struct Bernoulli {
  Draw draw;
  double probability;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.write(out); }
};

// The int64 values 0, 1, 2, ... in random order.
struct Permutation {
  Draw draw;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.write(out); }
};

// out = keep ? in * scale : 0, for contiguous tensors of one shape.
struct ScaleKept {
  Tensor in, keep;
  double scale;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.read(in, keep).write(out); }
};

}  // namespace mg::kernels
