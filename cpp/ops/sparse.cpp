// The product of a sparse and a dense matrix, and a dense product at chosen entries. Their rules are each other, and
// neither stores a row for each entry. minigrad/sparse calls them for floats on the CPU.
#include "kernels/sparse.h"

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/selection.h"

namespace mg {
namespace {

Tensor positions_below(const Tensor& index, int dim, int64_t length, int64_t count) {
  check(index.shape() == Shape{count} && index.device() == Device::cpu, "sparse.mm: expected ", count,
        " indices on the CPU, but got shape ", index.shape());
  return checked_index("sparse.mm", RuntimeError, elements_of(index), dim, 0, length);
}

Tensor sparse_mm(const Tensor& rows, const Tensor& columns, const Tensor& values, const Tensor& dense, int64_t height);
const Op sparse_mm_op{sparse_mm,
                      {"sparse_mm(rows, columns, values, dense, height)", "A sparse matrix times a dense one.",
                       "dvalues = g dense^T at the entries, ddense = sparse^T g", package_only,
                       "dense.new_zeros(height, dense.size(1)).index_add(0, rows, values[:, None] * dense[columns])"}};

Tensor sampled_mm(const Tensor& rows, const Tensor& columns, const Tensor& left, const Tensor& right);
const Op sampled_mm_op{
    sampled_mm,
    {"sampled_mm(rows, columns, left, right)", "left @ right.T at some entries.",
     "dleft = sparse(g) right, dright = sparse(g)^T left", rules_only, "(left[rows] * right[columns]).sum(1)"}};

Tensor sparse_mm(const Tensor& rows, const Tensor& columns, const Tensor& values, const Tensor& dense, int64_t height) {
  if (interceptor) return sparse_mm_op.intercept(rows, columns, values, dense, height);
  check_same_float_type("sparse.mm", {values, dense});
  check(values.ndim() == 1 && dense.ndim() == 2 && dense.device() == Device::cpu,
        "sparse.mm: expected a vector and a matrix on the CPU, but got shapes ", values.shape(), " and ",
        dense.shape());
  const int64_t count = values.numel(), depth = dense.size(0);
  const Tensor out = empty_as(dense, {height, dense.size(1)});
  launch(Device::cpu, kernels::SparseProduct{out.size(1), positions_below(rows, 0, height, count),
                                             positions_below(columns, 1, depth, count), elements_of(values),
                                             elements_of(dense), out});
  if (Recording entry{sparse_mm_op, {rows, columns, values, dense}, out, height}) {
    const Saved i = entry.save(rows), j = entry.save(columns);
    if (entry.needs(2)) entry.rule(2, [=, x = entry.save(dense)](const Tensor& g) { return sampled_mm(i, j, g, x); });
    if (entry.needs(3))
      entry.rule(3, [=, v = entry.save(values)](const Tensor& g) { return sparse_mm(j, i, v, g, depth); });
  }
  return out;
}

Tensor sampled_mm(const Tensor& rows, const Tensor& columns, const Tensor& left, const Tensor& right) {
  if (interceptor) return sampled_mm_op.intercept(rows, columns, left, right);
  const int64_t count = rows.numel(), height = left.size(0), depth = right.size(0);
  const Tensor out = empty_as(left, {count});
  launch(Device::cpu, kernels::SampledProduct{left.size(1), positions_below(rows, 0, height, count),
                                              positions_below(columns, 1, depth, count), elements_of(left),
                                              elements_of(right), out});
  if (Recording entry{sampled_mm_op, {rows, columns, left, right}, out}) {
    const Saved i = entry.save(rows), j = entry.save(columns);
    if (entry.needs(2))
      entry.rule(2, [=, x = entry.save(right)](const Tensor& g) { return sparse_mm(i, j, g, x, height); });
    if (entry.needs(3))
      entry.rule(3, [=, x = entry.save(left)](const Tensor& g) { return sparse_mm(j, i, g, x, depth); });
  }
  return out;
}

}  // namespace
}  // namespace mg
