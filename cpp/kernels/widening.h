// How kernels serve the dtypes that they were not compiled for.
//
// float16 and bfloat16 are stored in 16 bits and computed in float32, and int8 and int16 are computed in int32.
// `launch` gives a kernel wide copies of such operands, and afterwards rounds what it wrote, once. Complex ones are
// refused.
//
// That covers the operands that are Tensors. A kernel that casts for itself, or whose Addresses need widening, says so
// with methods of its own, `needs_widening()` and `widen(Widening&)`.
#pragma once

#include <vector>

#include "kernels/operands.h"

namespace mg::kernels {

template <class Kernel>
bool needs_widening(const Kernel& kernel) {
  if constexpr (requires { kernel.needs_widening(); }) {
    return kernel.needs_widening();
  } else {
    struct Finder final : OperandVisitor {
      void visit(Tensor& x, Access) override { found |= !is_native(x.dtype()); }
      void visit(Address&, Access) override {}
      bool found = false;
    } finder;
    const_cast<Kernel&>(kernel).operands(finder);
    return finder.found;
  }
}

// Points operands at wide copies of the memory that they span, so their strides hold as they are.
class Widening final : public OperandVisitor {
 public:
  void visit(Tensor& x, Access access) override;
  void visit(Address&, Access) override {}

  // For an operand whose elements lie among the `count` from its address on.
  void visit(Address& x, DType dtype, int64_t count, Access access);

  // Rounds what the kernel wrote into the operands that it stood for.
  void write_back() const;

 private:
  struct Span {
    Tensor narrow, wide;
    bool is_filled, is_written;
  };
  Tensor widened(const Tensor& span, Access access);

  std::vector<Span> spans_;
};

}  // namespace mg::kernels
