// Scaled dot-product attention, without ever holding a whole matrix of weights.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// All tensors share their leading dimensions, in which they may have any strides, and none is empty. Rows are
// contiguous, except that the mask's may repeat one element.
struct AttentionInputs {
  Tensor query, key, value;  // [..., L, D], [..., S, D], [..., S, E]
  Tensor mask;               // optional: [..., S, L], added to the transposed scores
  bool is_causal;            // query i sees only keys 0 to i
  double scale;

  void operands(OperandVisitor& visit) { visit.read(query, key, value, mask); }
};

// The GPU's kernel is for small problems in float32. Larger ones are faster as matrix products.
inline constexpr int widest_cuda_head = 64;
inline bool suits_cuda(const Tensor& query, const Tensor& value, int64_t heads) {
  const int64_t width = std::max(query.size(-1), value.size(-1));
  return computed_in(query.dtype()) == DType::float32 && width <= widest_cuda_head &&
         double(heads) * query.size(-2) * value.size(-2) * width <= 0x1p26;
}

// out[..., L, E] = softmax(scale * query key^T + mask) value. A query whose mask hides every key gives zeros.
struct Attention {
  AttentionInputs inputs;
  Tensor out;

  void operands(OperandVisitor& visit) { inputs.operands(visit.write(out)); }
};

// Each gradient to be written is optional.
struct AttentionBackward {
  AttentionInputs inputs;
  Tensor grad, grad_query, grad_key, grad_value;

  void operands(OperandVisitor& visit) { inputs.operands(visit.read(grad).write(grad_query, grad_key, grad_value)); }
};

}  // namespace mg::kernels
