// An elementwise op's rules, off the tape, for forward mode.
#pragma once

#include "seam/value.h"

namespace mg {

// What the rule for operand `input` makes of `g`, where op number `index` has given `result` for `operands`.
Tensor apply_elementwise_rule(int index, size_t input, const Tensor& g, std::span<const Operand> operands,
                              const Tensor& result);

}  // namespace mg
