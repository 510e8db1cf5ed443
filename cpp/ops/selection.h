// The two moves behind all indexing: `take` reads chosen elements of a table, and `put_` writes or adds to them.
// Each is the other's derivative, so these two rules serve every way of indexing, to any order.
#pragma once

#include "kernels/indexing.h"
#include "seam/batching.h"
#include "seam/op.h"

namespace mg {

// Checks the indices, and says which elements of `table` they choose.
using Select = kernels::Selection (*)(const char* op, const Tensor& table, const Tensors& indices, int dim);

// One way to choose elements, and its three ops.
struct IndexingStyle {
  Select select;
  Op take, assign, add;
};

Tensor take(const IndexingStyle* style, const Tensor& x, const Tensors& indices, int64_t dim);

// The same elements, off the tape.
Tensor take_elements(const char* op, Select select, const Tensor& x, const Tensors& indices, int dim);

// `values` has the dtype of `self`, and broadcasts to the shape that `take` would give.
Tensor put_(const IndexingStyle* style, const Tensor& self, const Tensors& indices, const Tensor& values, int64_t dim,
            bool accumulate);

// Declares the ops of the style that `self` will be. They take (input, indices, dim) and (self, indices, values, dim,
// accumulate).
template <const IndexingStyle* self>
IndexingStyle indexing_style(Select select, batch::Policy policy, std::string take_name, std::string assign_name,
                             std::string add_name, const char* take_twin, const char* put_twin) {
  const std::string put_parameters = "(self, indices, values, dim, accumulate)";
  const unsigned traits = is_linear | rules_only | policy;
  return {select,
          {with_first<take, self>(),
           {take_name + "(input, indices, dim)", "The indexed elements.", "dx = 0, then dx[index] += g", traits,
            take_twin}},
          {with_first<put_, self>(),
           {assign_name + put_parameters, "Overwrites the indexed elements.",
            "dself = g but 0 at index, dvalues = g[index]", traits, put_twin}},
          {with_first<put_, self>(),
           {add_name + put_parameters, "Adds to the indexed elements.", "dself = g, dvalues = g[index]", traits,
            put_twin}}};
}

// `index` as int64 with no history, after raising `kind` unless all of its elements are in [lowest, length).
// An index that repeats itself through `expand` comes back with size 1 in those dimensions.
Tensor checked_index(const char* op, ErrorKind kind, const Tensor& index, int dim, int64_t lowest, int64_t length);

// The selection of `gather` and the scatters.
kernels::Selection elements_along(const char* op, const Tensor& table, const Tensors& indices, int dim);

// Selects the slices of `table` that `index` names, `step` elements apart. The result has the table's dimensions that
// are not in the bit mask `indexed`, with those of `index_shape` inserted at `position`.
kernels::Selection select_slices(const Tensor& table, unsigned indexed, const Tensor& index, const Shape& index_shape,
                                 int position, int64_t length, int64_t step);

}  // namespace mg
