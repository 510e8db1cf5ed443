// One layer of a recurrent net, in one direction.
#pragma once

#include "tensor/tensor.h"

namespace mg {

// Runs `cell` ("rnn_tanh", "rnn_relu", "gru" or "lstm") along the sequences. Returns the hidden state after each step,
// laid out like `gates`, then the final hidden state, and an LSTM's final cell state.
Tensors recurrence(const Tensor& gates, const Tensor& hx, const Tensor& cx, const Tensor& weight_hh,
                   const Tensor& bias_hh, const Tensor& weight_hr, const Tensor& batch_sizes, const std::string& cell,
                   bool batch_first, bool reverse);

}  // namespace mg
