// Kernels that standardise groups of elements, then scale and shift them:
//
//   out = (in - mean) * inverse_std * weight + bias,  inverse_std = 1 / sqrt(variance + eps)
//
// Every tensor is contiguous. The weight and the bias are optional, and so is each gradient to be written.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// One value for each group. A forward kernel writes them and its backward kernel reads them.
struct Statistics {
  Tensor mean, inverse_std;
};

struct NormTensors {
  Tensor in, weight, bias, out;
  Statistics statistics;

  void operands(OperandVisitor& visit) {
    visit.read(in, weight, bias).write(out, statistics.mean, statistics.inverse_std);
  }
};

struct NormGradients {
  Tensor grad, in, weight;
  Statistics statistics;
  Tensor grad_in, grad_weight, grad_bias;

  void operands(OperandVisitor& visit) {
    visit.read(grad, in, weight, statistics.mean, statistics.inverse_std).write(grad_in, grad_weight, grad_bias);
  }
};

// Layer norm's groups: the rows of [rows, length], with a weight for each column. RMS norm takes the mean as zero.
struct RowGroups {
  int64_t rows, length;
  bool is_centred;
};

struct RowNorm {
  RowGroups groups;
  double eps;
  NormTensors tensors;

  void operands(OperandVisitor& visit) { tensors.operands(visit); }
};

struct RowNormBackward {
  RowGroups groups;
  NormGradients tensors;

  void operands(OperandVisitor& visit) { tensors.operands(visit); }
};

// Groups of `group_size` neighbouring channels of [samples, channels, plane], with a weight for each channel. Batch
// norm's groups span all samples, and group norm's lie within one.
struct ChannelGroups {
  int64_t samples, channels, plane, group_size;
  bool spans_samples;
  bool uses_running;  // standardise by the running statistics, not by those of the input
};

// The running statistics are optional. Unless they are used, they move by `momentum` toward those of the input.
struct ChannelNorm {
  ChannelGroups groups;
  double eps;
  NormTensors tensors;
  Tensor running_mean, running_var;
  double momentum;

  void operands(OperandVisitor& visit) {
    tensors.operands(groups.uses_running ? visit.read(running_mean, running_var)
                                         : visit.update(running_mean, running_var));
  }
};

struct ChannelNormBackward {
  ChannelGroups groups;
  NormGradients tensors;

  void operands(OperandVisitor& visit) { tensors.operands(visit); }
};

}  // namespace mg::kernels
