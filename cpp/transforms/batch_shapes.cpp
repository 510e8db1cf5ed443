// The choice of a policy, and those for ops that broadcast, reduce or rearrange.
#include "ops/copies.h"
#include "ops/elementwise.h"
#include "ops/views.h"
#include "seam/batching.h"
#include "tensor/overlap.h"
#include "transforms/batched_call.h"

namespace mg {

size_t BatchedCall::position_of(std::string_view name) const {
  return std::ranges::find(op.parameters, name, &Parameter::name) - op.parameters.begin();
}

Tensor BatchedCall::aligned(const Tensor& x, int rank) const {
  if (vmap.batches(x) && x.ndim() == rank) return vmap.physical(x);
  Shape shape = x.shape();
  while (shape.size() < rank) shape.insert(0, 1);
  shape.insert(0, vmap.batches(x) ? vmap.size : 1);
  return view(vmap.batches(x) ? vmap.physical(x) : x, shape);
}

namespace policies {

Batched broadcast(BatchedCall& call) {
  int rank = 0;
  SmallVector<Operand> operands;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Tensor x = call.tensor(i);
    if (x.defined()) rank = std::max(rank, x.ndim());
    if (call.op.parameters[i].holds_tensors() && !call.arguments[i].is_none())
      operands.push_back(call.arguments[i].as<Operand>());
  }
  const bool writes = call.op.is_in_place();
  if (writes && call.tensor(0).ndim() < rank) return {};

  // A 0-d tensor has less say in the result's dtype than a batch of them would, so 0-d operands are cast beforehand.
  const bool has_batched_number = call.op.has(is_pointwise) && std::ranges::any_of(operands, [&](const Operand& x) {
                                    return call.vmap.batches(x.tensor) && x.tensor.ndim() == 0;
                                  });
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Tensor x = call.tensor(i);
    if (!call.vmap.batches(x)) continue;
    const bool is_cast = has_batched_number && x.ndim() == 0 && !(i == 0 && (writes || call.op.name == "where"));
    call.arguments[i] = is_cast ? to(call.aligned(x, rank), result_type(operands)) : call.aligned(x, rank);
  }
  return call.run();
}

Batched leading(BatchedCall& call) {
  for (Value& value : call.arguments)
    value = map_tensors(value, [&](const Tensor& x) { return call.vmap.physical(x); });
  return call.run();
}

namespace {

Value shifted(const Op& op, const Value& dims, int rank) {
  if (dims.get_if<Scalar>()) return wrap_dim(op.name.c_str(), dims.as<int64_t>(), rank) + 1;
  Shape all = dims.as<Shape>();
  for (int64_t& dim : all) dim = wrap_dim(op.name.c_str(), dim, rank) + 1;
  return all;
}

Batched shift_dims(BatchedCall& call, batch::Policy policy) {
  const Tensors inputs = tensors_in(call.arguments);
  const int rank = inputs[0].ndim();
  if (std::ranges::any_of(inputs, [&](const Tensor& x) { return x.ndim() != rank; })) return {};
  if (rank == 0 && policy == batch::existing_dims) return {};
  for (size_t i = 0; i < call.arguments.size(); ++i)
    if (call.op.parameters[i].name.starts_with("dim"))
      call.arguments[i] = shifted(call.op, call.arguments[i], rank + (policy == batch::new_dim));
  if (rank > 0 || policy == batch::new_dim) return leading(call);
  call.arguments[0] = call.aligned(inputs[0], 1);
  return call.run([&](const Tensor& y) { return reshape(y, {call.vmap.size}); });
}

Batched reduction(BatchedCall& call) {
  const Tensor x = call.tensor(0);
  Value& dims = call.arguments[call.position_of("dim")];
  dims = shifted(call.op, dims, x.ndim());
  if (x.ndim() > 0 && !dims.as<Shape>().empty()) return leading(call);

  Value& keepdim = call.arguments[call.position_of("keepdim")];
  const int rank = std::exchange(keepdim, false).as<bool>() ? x.ndim() : 0;
  call.arguments[0] = x.ndim() == 1 ? call.physical(0) : reshape(call.physical(0), {call.vmap.size, x.numel()});
  dims = 1;
  return call.run([&](const Tensor& y) { return rank ? view(y, call.with_batch(Shape::filled(rank, 1))) : y; });
}

Batched reshaping(BatchedCall& call) {
  Shape shape = call.arguments[1].as<Shape>();
  if (int64_t* unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end() && call.vmap.size == 0)
    *unknown =
        call.tensor(0).numel() / std::max<int64_t>(checked_numel(shape.with(int(unknown - shape.begin()), 1)), 1);
  call.arguments[1] = call.with_batch(shape);
  return leading(call);
}

Batched expanding(BatchedCall& call) {
  const Tensor x = call.tensor(0);
  const Shape shape = call.arguments[1].as<Shape>();
  if (shape.size() < x.ndim() || std::count(shape.begin(), shape.end() - x.ndim(), -1)) return {};
  call.arguments = {call.aligned(x, shape.size()), call.with_batch(shape)};
  return call.run();
}

void prepend(Value& list, int64_t first) {
  Shape longer = list.as<Shape>();
  longer.insert(0, first);
  list = longer;
}

Batched permuting(BatchedCall& call) {
  call.arguments[1] = shifted(call.op, call.arguments[1], call.tensor(0).ndim());
  prepend(call.arguments[1], 0);
  return leading(call);
}

Batched padding(BatchedCall& call) {
  prepend(call.arguments[1], 0);
  prepend(call.arguments[2], 0);
  return leading(call);
}

// `as_strided` itself, and the ops on a region of a base with given strides; see ops/in_place.cpp.
Batched strided(BatchedCall& call) {
  const Tensor x = call.tensor(0);
  const size_t size = call.position_of("size"), base = call.position_of("base_stride");
  int64_t step = call.physical(0).stride(0);
  if (base < call.arguments.size()) {
    step = x.numel() ? extent({x.shape(), call.arguments[base].as<Shape>()}) : 1;
    prepend(call.arguments[base], step);
  }
  if (size == 2) call.arguments[1] = call.aligned(call.tensor(1), call.arguments[size].as<Shape>().size());
  call.arguments[0] = call.physical(0);
  prepend(call.arguments[size], call.vmap.size);
  prepend(call.arguments[size + 1], step);
  return call.run();
}

}  // namespace
}  // namespace policies

std::optional<Value> call_by_policy(Vmap& vmap, const Op& op, Arguments arguments) {
  BatchedCall call{vmap, op, {arguments.begin(), arguments.end()}};
  // clang-format off
  switch (const batch::Policy policy = batch::policy_in(op.declaration.traits)) {
    case batch::loop: return op.has(is_pointwise) ? policies::broadcast(call) : std::nullopt;
    case batch::broadcast: return policies::broadcast(call);
    case batch::leading: return policies::leading(call);
    case batch::matrices: return call.tensor(0).ndim() >= 2 ? policies::leading(call) : std::nullopt;
    case batch::dims: case batch::existing_dims: case batch::new_dim: return policies::shift_dims(call, policy);
    case batch::reduction: return policies::reduction(call);
    case batch::reshape: return policies::reshaping(call);
    case batch::expand: return policies::expanding(call);
    case batch::permute: return policies::permuting(call);
    case batch::pad: return policies::padding(call);
    case batch::strided: return policies::strided(call);
    case batch::product: return policies::product(call);
    case batch::linear: return policies::linear(call);
    case batch::addmm: return policies::addmm(call);
    case batch::convolution: return policies::convolution(call);
    case batch::pooling: return policies::pooling(call);
    case batch::row_norm: return policies::row_norm(call);
    case batch::channel_norm: return policies::channel_norm(call);
    case batch::class_loss: return policies::class_loss(call);
    case batch::elements: return policies::elements(call);
    case batch::slices: return policies::slices(call);
    case batch::subscripts: return policies::subscripts(call);
    case batch::embedding: return policies::embedding(call);
    case batch::masked_fill: return policies::masked_fill(call);
    case batch::search: return policies::search(call);
  }
  // clang-format on
  return {};
}

}  // namespace mg
