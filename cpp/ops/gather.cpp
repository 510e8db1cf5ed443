// Indexing along one dimension: by element (gather and scatter) and by slice (index_select and embedding).
#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/reductions.h"
#include "ops/selection.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

// These ops treat a 0-d tensor as a vector with one element.
Shape as_vector_at_least(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }
int64_t length_along(const Tensor& x, int dim) { return x.ndim() ? x.size(dim) : 1; }
int64_t step_along(const Tensor& x, int dim) { return x.ndim() ? x.stride(dim) : 0; }

// Raises unless `index` has the dimensions of `other`, and is no larger in any but `except`.
void check_index_fits(const char* op, const Tensor& index, const char* name, const Tensor& other, int except) {
  const Shape inner = as_vector_at_least(index.shape()), outer = as_vector_at_least(other.shape());
  bool fits = inner.size() == outer.size();
  for (int d = 0; fits && d < inner.size(); ++d) fits = d == except || inner[d] <= outer[d];
  check(fits, op, ": an index of shape ", index.shape(), " does not fit in ", name, " of shape ", other.shape(),
        "; it needs as many dimensions, and may be larger only than the input along dim");
}

kernels::Selection slices_along(const char* op, const Tensor& table, const Tensors& indices, int dim) {
  const int64_t length = length_along(table, dim);
  const Tensor checked = checked_index(op, IndexError, indices[0], dim, 0, length);
  return select_slices(table, 1u << dim, checked, indices[0].shape(), dim, length, step_along(table, dim));
}

const IndexingStyle by_element = indexing_style<&by_element>(
    elements_along, batch::elements, "gather", "scatter_", "scatter_add_", "input.gather(dim, *indices)",
    "(self.scatter_add if accumulate else self.scatter)(dim, *indices, values.expand(indices[0].shape))");
const IndexingStyle by_slice = indexing_style<&by_slice>(
    slices_along, batch::slices, "index_select", "index_copy_", "index_add_", "input.index_select(dim, *indices)",
    "(self.index_add if accumulate else self.index_copy)(dim, *indices, values.expand_as(self.index_select(dim, "
    "*indices)))");

// The part of `source` that a scatter reads: its corner of the index's shape.
Tensor scattered_part(const char* op, const Tensor& index, Tensor source) {
  if (!index.numel())
    return to(sum(slice(flatten(source), 0, 0, 0)), source.dtype());  // nothing, but with the source's history
  check_index_fits(op, index, "a src", source, -1);
  for (int d = 0; d < source.ndim(); ++d)
    if (length_along(index, d) != source.size(d)) source = narrow(source, d, 0, length_along(index, d));
  return source.shape() == index.shape() ? source : view(source, index.shape());
}

// The index of an op on slices, as a vector; or as a 0-d tensor if the table is one.
Tensor slice_index(const char* op, const Tensor& table, const Tensor& index) {
  check<IndexError>(index.ndim() <= 1, op, ": index must be a vector, but has shape ", index.shape());
  if (table.ndim()) return index.ndim() ? index : view(index, {1});
  check(index.numel() == 1, op, ": a 0-d tensor takes exactly one index, but got ", index.numel());
  return view(index, {});
}

Tensor put_slices_(const char* op, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                   bool accumulate) {
  const int d = wrap_dim(op, dim, self.ndim());
  const Tensor positions = slice_index(op, self, index);
  const Shape expected = self.ndim() ? self.shape().with(d, positions.numel()) : Shape{};
  check(source.shape() == expected, op, ": expected a source of shape ", expected, ", but got ", source.shape());
  return put_(&by_slice, self, {positions}, source, d, accumulate);
}

}  // namespace

kernels::Selection elements_along(const char* op, const Tensor& table, const Tensors& indices, int dim) {
  const Tensor& index = indices[0];
  if (index.numel()) check_index_fits(op, index, "an input", table, dim);
  const Tensor checked = checked_index(op, RuntimeError, index, dim, 0, length_along(table, dim));
  return {index.shape(),
          {table, table.ndim() ? table.strides().with(dim, 0) : Shape{0}},
          kernels::strided(checked, index.shape()),
          length_along(table, dim),
          step_along(table, dim)};
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  return take(&by_element, x, {index}, wrap_dim("gather", dim, x.ndim()));
}

Tensor scatter_(const Tensor& self, int64_t dim, const Tensor& index, const Operand& source) {
  const Tensor values = source.tensor.defined() ? scattered_part("scatter_", index, source.tensor)
                                                : single_value("scatter_", source, self);
  return put_(&by_element, self, {index}, values, wrap_dim("scatter_", dim, self.ndim()), false);
}

Tensor scatter_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  const Tensor values = scattered_part("scatter_add_", index, source);
  return put_(&by_element, self, {index}, values, wrap_dim("scatter_add_", dim, self.ndim()), true);
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  return take(&by_slice, x, {slice_index("index_select", x, index)}, wrap_dim("index_select", dim, x.ndim()));
}

Tensor index_copy_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return put_slices_("index_copy_", self, dim, index, source, false);
}

Tensor index_add_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return put_slices_("index_add_", self, dim, index, source, true);
}

Tensor index_fill_(const Tensor& self, int64_t dim, const Tensor& index, const Operand& value) {
  const int d = wrap_dim("index_fill_", dim, self.ndim());
  return put_(&by_slice, self, {slice_index("index_fill_", self, index)}, single_value("index_fill_", value, self), d,
              false);
}

const Op embedding_op{embedding,
                      {"embedding(input, weight, padding_idx=None)",
                       "One row of weight for each index. The row padding_idx gets no gradient.",
                       "dweight = 0, then dweight[input] += g", package_only | batch::embedding}};

Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<int64_t> padding) {
  if (interceptor) return embedding_op.intercept(index, weight, padding);
  check(weight.ndim() == 2, "embedding: weight must be a matrix, but has shape ", weight.shape());
  check(index.dtype() == DType::int64 || index.dtype() == DType::int32,
        "embedding: indices must be int64 or int32, but got ", index.dtype());
  const int64_t rows = weight.size(0);
  check(!padding || (*padding >= -rows && *padding < rows), "embedding: padding_idx ", padding.value_or(0),
        " is not one of the ", rows, " rows");
  const Tensor out = take_elements("embedding", slices_along, weight, {index}, 0);
  if (Recording entry{embedding_op, {index, weight}, out, padding}) {
    entry.rule(1, [index = entry.save(index), shape = weight.shape(), padding](const Tensor& g) {
      const Tensor positions = flatten(index), rows = reshape(g, {positions.numel(), shape[1]});
      const Tensor total = index_add_(zeros_as(g, shape), 0, positions, rows);
      if (padding) fill_(select(total, 0, *padding), 0);
      return total;
    });
  }
  return out;
}

namespace {

Tensor scatter_either_(const Tensor& self, int64_t dim, const Tensor& index, const std::optional<Operand>& source,
                       std::optional<Scalar> value) {
  check<TypeError>(source.has_value() != value.has_value(), "scatter: expected either src or value");
  return scatter_(self, dim, index, source ? *source : Operand(*value));
}

Tensor index_add_scaled_(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha) {
  if (alpha.as<double>() == 1) return index_add_(self, dim, index, source);
  return index_add_(self, dim, index, source * single_value("index_add_", alpha, source));
}

const BothForms<scatter_either_> scatter_ops{"scatter", "dim, index, src=None, *, value=None",
                                             "Writes src to the elements that `gather` would read."};
const BothForms<scatter_add_> scatter_add_ops{"scatter_add", "dim, index, src",
                                              "Adds src to the elements that `gather` would read."};
const BothForms<index_add_scaled_> index_add_ops{"index_add", "dim, index, source, *, alpha=1",
                                                 "Adds alpha * source to the indexed slices."};
const BothForms<index_copy_> index_copy_ops{"index_copy", "dim, index, source", "Writes source to the indexed slices."};
const BothForms<index_fill_> index_fill_ops{"index_fill", "dim, index, value",
                                            "Fills the indexed slices with one value."};

}  // namespace

const Op composed_gathers[] = {
    {gather,
     {"gather(input, dim, index)", "The elements at `index` along `dim`: input[i][index[i][j]] for dim=1.", "",
      is_composed}},
    {index_select,
     {"index_select(input, dim, index)", "The slices along `dim` that a vector of indices names.", "", is_composed}},
};

}  // namespace mg
