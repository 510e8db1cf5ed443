// The memory that a kernel touches, and the one way to visit it.
#pragma once

#include "tensor/tensor.h"

namespace mg::kernels {

// A place in a block that it keeps alive, for an operand whose kernel gives its layout in fields of its own.
struct Address {
  Address() = default;
  Address(const Tensor& x) : storage(x.defined() ? x.impl()->storage : nullptr), data(x.data()) {}

  std::shared_ptr<Storage> storage;  // null if the operand is absent, or a number
  void* data = nullptr;
};

// A write does not look at the old values, but a strided one may leave others of its block as they are.
enum class Access { read, write, update };

// Sees each operand that is present, and may point it at other memory.
struct OperandVisitor {
  virtual ~OperandVisitor() = default;
  virtual void visit(Tensor& x, Access access) = 0;
  virtual void visit(Address& x, Access access) = 0;

  OperandVisitor& read(auto&... operands) { return (visit_present(operands, Access::read), ...), *this; }
  OperandVisitor& write(auto&... operands) { return (visit_present(operands, Access::write), ...), *this; }
  OperandVisitor& update(auto&... operands) { return (visit_present(operands, Access::update), ...), *this; }

 private:
  void visit_present(Tensor& x, Access access) {
    if (x.defined()) visit(x, access);
  }
  void visit_present(Address& x, Access access) {
    if (x.storage) visit(x, access);
  }
};

}  // namespace mg::kernels
