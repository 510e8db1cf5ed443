// Several elementwise kernels as one. Replay makes these; see replay/fusion.cpp.
//
// The chain runs each op's own loop on a block of elements, and then moves to the next block. So the bits are those of
// the separate kernels, and values that only the chain needs never leave the nearest cache.
#pragma once

#include "kernels/elementwise.h"

namespace mg::kernels {

struct Chain {
  static constexpr int copy_op = -1;

  // Memory or a number, which gives `count` elements when it is walked in the order of its own shape.
  struct Array {
    Strided elements;
    Shape shape;
    Access access;  // one that is written is contiguous
  };

  // One of the arrays, or else a slot that holds one block.
  struct Value {
    bool is_array;
    int index;
    DType dtype;
  };

  struct Link {
    int op;  // as in Map, or `copy_op`
    DType dtype;
    Value out;
    std::vector<Value> inputs;
  };

  int64_t count;
  std::vector<Array> arrays;
  std::vector<Link> links;
  int slot_count = 0;

  // On the CPU, a kernel that makes one of the arrays, or reads it, may run the chain piece by piece as it goes.
  std::shared_ptr<Launch> companion;
  int shared_array = 0;
  bool is_prologue = false;  // a companion must then take the work; see cpu/runtime/piece_work.h

  mutable std::shared_ptr<const void> prepared;  // what the backend worked out on the first run

  void operands(OperandVisitor& visit) {
    for (Array& array : arrays)
      array.access == Access::read ? visit.read(array.elements) : visit.update(array.elements);
    if (companion) companion->operands(visit);
  }
  void fields(FieldVisitor&) {}  // chains are made after launches have been compared
};

}  // namespace mg::kernels
