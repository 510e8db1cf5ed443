// The range that indices must lie in, and the error for one that does not.
//
// The CPU raises it at once. A GPU would have to be waited for, so there it is raised by the next wait.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

struct IndexBounds {
  const char* op;  // a literal
  ErrorKind kind;
  int dim;  // or -1 for class labels
  int64_t lowest, length;

  constexpr bool admits(int64_t index) const { return index >= lowest && index < length; }
  void fields(FieldVisitor& visit) { visit(op, kind, dim, lowest, length), visit.may_raise(); }

  [[noreturn]] void reject(int64_t index) const {
    if (dim < 0) throw_error(kind, {op, ": target ", index, " is out of bounds for ", length, " classes"});
    throw_error(kind, {op, ": index ", index, " is out of bounds for dimension ", dim, " with size ", length});
  }
};

// Checks a contiguous int64 tensor that is not empty.
struct CheckIndices {
  Tensor index;
  IndexBounds bounds;

  void operands(OperandVisitor& visit) { visit.read(index); }
};

}  // namespace mg::kernels
