// Kernels that read and write elements at the positions that another tensor names.
#pragma once

#include "kernels/bounds.h"
#include "kernels/elementwise.h"

namespace mg::kernels {

// For each position i in `shape`, one element of a table: the one at `i . table.strides + index[i] * step`.
// Indices are int64, and negative ones count back from `length`. Ops check their range beforehand; even so, no kernel
// leaves the table if another thread changes them.
struct Selection {
  Shape shape;
  Strided table, index;
  int64_t length, step;
};

// out[i] = the selected element.
struct Take {
  Selection from;
  Strided out;

  void operands(OperandVisitor& visit) { visit.read(from.table, from.index).write(out); }
};

// The selected element = values[i], or += if accumulating. Writes to one element happen in the order of i.
struct Put {
  Selection to;
  Strided values;
  bool accumulate;

  void operands(OperandVisitor& visit) { visit.read(to.index, values).update(to.table); }
  bool needs_widening() const { return accumulate && computed_in(values.dtype) != values.dtype; }
  void widen(Widening& widening);
};

// The selected element = itself combined with values[i], in the order of i. For floats, among which NaN wins, and for
// a `product` of int64. A `running_product` also leaves in values[i] what the element was before.
struct PutCombined {
  enum How { largest, least, product, running_product };

  Selection to;
  Strided values;
  How how;

  void operands(OperandVisitor& visit) {
    visit.read(to.index).update(to.table);
    how == running_product ? visit.update(values) : visit.read(values);
  }
};

// The number of true elements in a contiguous mask.
struct CountTrue {
  Tensor mask;
  Tensor count;  // one int64, on the CPU

  void operands(OperandVisitor& visit) { visit.read(mask).write(count); }
};

// out[count, ndim] = the indices of a contiguous mask's true elements, in order. Needs ndim > 0.
struct FindTrue {
  Tensor mask, out;

  void operands(OperandVisitor& visit) { visit.read(mask).write(out); }
};

// Copies contiguous matrices, with zeros where column - row is not in [lowest, highest].
struct KeepBand {
  Tensor in;
  int64_t lowest, highest;
  Tensor out;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
  bool needs_widening() const { return out.device() != Device::cpu && !is_native(out.dtype()); }
};

}  // namespace mg::kernels
