// Policies for indexing. Those for the styles of ops/selection.h serve both `take(input, indices, dim)` and
// `put_(self, indices, values, dim, accumulate)`.
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/views.h"
#include "transforms/batched_call.h"

namespace mg::policies {
namespace {

Tensor only_index(const BatchedCall& call) { return call.arguments[1].as<Tensors>()[0]; }
Value& dim_of(BatchedCall& call) { return call.arguments[call.position_of("dim")]; }

Batched along_next_dim(BatchedCall& call) {
  const int rank = call.tensor(0).ndim();
  if (call.op.is_in_place()) call.arguments[2] = call.aligned(call.tensor(2), rank);
  call.arguments[0] = call.physical(0);
  dim_of(call) = dim_of(call).as<int64_t>() + 1;
  return call.run();
}

// The integers that index each dimension, with masks turned into their positions. False if a mask does not fit.
bool find_positions(const BatchedCall& call, Tensors& positions, Shape& dims) {
  const auto scope = call.one_sample();
  const Tensor table = call.tensor(0);
  int dim = 0;
  for (const Tensor& index : call.arguments[1].as<Tensors>()) {
    const bool is_mask = index.defined() && is_mask_type(index.dtype());
    if (dim + (is_mask ? index.ndim() : 1) > table.ndim() || (is_mask && index.ndim() == 0)) return false;
    if (is_mask && !std::equal(index.shape().begin(), index.shape().end(), table.shape().begin() + dim)) return false;
    for (const Tensor& along_one : is_mask ? unbind(nonzero(index), 1) : Tensors{index}) {
      if (along_one.defined()) {
        positions.push_back(along_one);
        dims.push_back(dim);
      }
      ++dim;
    }
  }
  return !dims.empty();
}

}  // namespace

Batched elements(BatchedCall& call) {
  const Tensor index = only_index(call);
  if (index.ndim() == 0 || index.ndim() != call.tensor(0).ndim()) return {};
  call.arguments[1] = Tensors{call.vmap.physical(index)};
  return along_next_dim(call);
}

Batched slices(BatchedCall& call) {
  const Tensor table = call.tensor(0), index = only_index(call);
  if (table.ndim() == 0) return {};
  if (!call.is_batched(1)) return along_next_dim(call);

  const auto scope = call.one_sample();
  const int dim = dim_of(call).as<int>();
  const Shape shape = table.shape().with(dim, index.numel());
  const Tensor repeated = expand(view(index, Shape::filled(table.ndim(), 1).with(dim, index.numel())), shape);
  if (!call.op.is_in_place()) return gather(table, dim, repeated);
  const Tensor values = expand(call.tensor(2), shape);
  return call.arguments[4].as<bool>() ? scatter_add_(table, dim, repeated, values)
                                      : scatter_(table, dim, repeated, values);
}

// The table is seen as [samples, indexed dimensions..., others...], which gives [samples, indices' shape...,
// others...].
Batched subscripts(BatchedCall& call) {
  const Vmap& vmap = call.vmap;
  const Tensor table = call.tensor(0);
  Tensors positions;
  Shape dims;
  if (!find_positions(call, positions, dims)) return {};
  int index_rank = 0;
  for (const Tensor& index : positions) index_rank = std::max(index_rank, index.ndim());

  Shape order{0};
  for (const int64_t d : dims) order.push_back(d + 1);
  for (int d = 0; d < table.ndim(); ++d)
    if (!std::count(dims.begin(), dims.end(), d)) order.push_back(d + 1);
  call.arguments[0] = permute(vmap.physical(table), order);

  Tensors indices(1);
  if (vmap.batches_any(positions))
    indices[0] =
        view(arange(0, 1, vmap.size, DType::int64, table.device()), call.with_batch(Shape::filled(index_rank, 1)));
  for (const Tensor& index : positions)
    indices.push_back(vmap.batches(index) ? call.aligned(index, index_rank) : index);
  call.arguments[1] = indices;

  // One sample has `before` of the other dimensions ahead of the indices' shape.
  const int rank = table.ndim() - dims.size() + index_rank;
  const int before = dims.back() - dims[0] + 1 == dims.size() ? dims[0] : 0;
  const auto rotated = [&](const Tensor& x, int count) {
    Shape turned;
    while (turned.size() <= rank) turned.push_back(turned.size());
    std::rotate(turned.begin() + 1, turned.begin() + 1 + count, turned.begin() + 1 + before + index_rank);
    return before ? permute(x, turned) : x;
  };
  if (call.op.is_in_place()) {
    if (call.tensor(2).ndim() > rank) return {};
    call.arguments[2] = rotated(call.aligned(call.tensor(2), rank), before);
  }
  return call.run([&](const Tensor& y) { return rotated(y, index_rank); });
}

Batched embedding(BatchedCall& call) {
  const Tensor index = call.tensor(0), weight = call.tensor(1);
  if (!call.is_batched(1)) {
    call.arguments[0] = call.physical(0);
    return call.run();
  }
  if (weight.ndim() != 2) return {};
  const auto scope = call.one_sample();
  Shape shape = index.shape();
  shape.push_back(weight.size(1));
  const Tensor rows = reshape(index_select(weight, 0, flatten(index)), shape);
  if (call.arguments[2].is_none()) return rows;
  const int64_t padding = call.arguments[2].as<int64_t>();
  return where(unsqueeze(eq(index, padding < 0 ? padding + weight.size(0) : padding), -1), untaped(rows), rows);
}

Batched masked_fill(BatchedCall& call) {
  if (!call.is_batched(2)) return broadcast(call);
  const auto scope = call.one_sample();
  return copy_(call.tensor(0), mg::masked_fill(call.tensor(0), call.tensor(1), call.tensor(2)));
}

Batched search(BatchedCall& call) {
  const Tensor sorted = call.tensor(0), values = call.tensor(1);
  if (sorted.ndim() != 1) return sorted.ndim() ? leading(call) : Batched();
  if (call.is_batched(0)) call.arguments[0] = call.physical(0);
  call.arguments[1] = reshape(call.physical(1), {call.vmap.size, values.numel()});
  return call.run([&](const Tensor& y) { return view(y, call.with_batch(values.shape())); });
}

}  // namespace mg::policies
