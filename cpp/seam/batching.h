// How `vmap` batches an op: one of these joins the traits of its declaration. Each is a function in transforms/.
#pragma once

namespace mg::batch {

inline constexpr int first_bit = 24;

enum Policy : unsigned {
  loop = 0,  // the default: one call for each sample, unless the op is pointwise

  broadcast = 1 << first_bit,  // as for pointwise ops
  leading = 2 << first_bit,    // the op takes any dimensions before its own, the same ones in each tensor
  matrices = 3 << first_bit,   // likewise, before the last two

  // The op's arguments that name dimensions shift by one. They name...
  dims = 4 << first_bit,           // ...those of an input that may be 0-d, and whose result then is
  existing_dims = 5 << first_bit,  // ...those of an input that has some
  new_dim = 6 << first_bit,        // ...one of the result, which has one more
  reduction = 7 << first_bit,      // ...those to remove, or none for all

  reshape = 8 << first_bit,
  expand = 9 << first_bit,
  permute = 10 << first_bit,
  pad = 11 << first_bit,
  strided = 12 << first_bit,

  product = 13 << first_bit,
  linear = 14 << first_bit,
  addmm = 15 << first_bit,
  convolution = 16 << first_bit,
  pooling = 17 << first_bit,
  row_norm = 18 << first_bit,
  channel_norm = 19 << first_bit,
  class_loss = 20 << first_bit,

  elements = 21 << first_bit,
  slices = 22 << first_bit,
  subscripts = 23 << first_bit,
  embedding = 24 << first_bit,
  masked_fill = 25 << first_bit,
  search = 26 << first_bit,
};

constexpr Policy policy_in(unsigned traits) { return Policy(traits >> first_bit << first_bit); }
constexpr unsigned operator|(auto traits, Policy policy) { return unsigned(traits) | unsigned(policy); }

}  // namespace mg::batch
