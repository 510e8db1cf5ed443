// The elementwise ops that Python's operators share with functions that take options.
#pragma once

#include "ops/elementwise.h"

namespace mg {

// Runs an op out of place or in place, so that one function can serve both `add` and `add_`.
struct Mode {
  bool is_in_place;
  Tensor operator()(ElementwiseOp op, const auto&... operands) const {
    const Operand all[] = {operands...};
    return is_in_place ? op.apply_in_place(all) : op.apply(all);
  }
};

// a - alpha * b.
Tensor subtract(Mode mode, const Operand& a, const Operand& b, Scalar alpha);
Tensor power(Mode mode, const Operand& base, const Operand& exponent);

}  // namespace mg
