// What every in-place op does, in this order:
//
//   check_writable("add_", self, {other});        // validate everything before changing anything
//   const Tensor source = unaliased(other, self);
//   ...run the kernel...
//   const Tensor result = mark_written("add_", self);
//   if (Recording entry{add_op, {self, source}, result}) {  // as if the op had been out of place
//     ...rules...
//     continue_history(self, result);
//   }
#pragma once

#include "tensor/tensor.h"

namespace mg {

// Raises if `self` is read-only or overlaps itself, or if the write would be recorded and `self` is a trainable leaf
// or a view of one.
void check_writable(const char* op, const Tensor& self, TensorList sources = {});

// `source`, or a copy of it if a write to `self` could change it.
Tensor unaliased(const Tensor& source, const Tensor& self);

// Counts a write by `op`, which must be a literal.
void count_write(const char* op, const Tensor& self);

// The same, and returns the new value of `self` with no history.
Tensor mark_written(const char* op, const Tensor& self);

// Gives `self` the history of `result`. If `self` is a view, its base and the base's other views follow.
void continue_history(const Tensor& self, const Tensor& result);

// For an `x` in the shape of `base`: the elements that `view` shows of `base`, and a copy with `part` in their place.
Tensor part_like(const Tensor& x, const Tensor& base, const Tensor& view);
Tensor with_part_like(const Tensor& x, const Tensor& part, const Tensor& base, const Tensor& view);

}  // namespace mg
