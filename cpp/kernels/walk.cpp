#include "kernels/walk.h"

namespace mg::kernels {

Walk::Walk(const Shape& full_shape, const Strided& out, std::span<const Strided> inputs)
    : operand_count(int(inputs.size()) + 1), element_count(full_shape.product()) {
  const auto original = [&](int i) -> const Strided& { return i == 0 ? out : inputs[i - 1]; };
  for (int i = 0; i < operand_count; ++i) operands[i].data = original(i).first(), operands[i].dtype = original(i).dtype;

  for (int64_t d : full_shape.size() == 1 ? Shape{0} : memory_order(out.strides)) {
    if (full_shape[d] == 1) continue;
    bool merges = !shape.empty();
    for (int i = 0; i < operand_count && merges; ++i)
      merges = operands[i].strides.back() == original(i).strides[d] * full_shape[d];
    if (merges)
      shape.back() *= full_shape[d];
    else
      shape.push_back(full_shape[d]);
    for (int i = 0; i < operand_count; ++i) {
      if (!merges) operands[i].strides.push_back(0);
      operands[i].strides.back() = original(i).strides[d];
    }
  }

  if (shape.empty()) {
    shape.push_back(1);
    for (int i = 0; i < operand_count; ++i) operands[i].strides.push_back(1);
  }
}

}  // namespace mg::kernels
