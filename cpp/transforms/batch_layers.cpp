// Policies for layers. Samples that share their weights join the layer's own batch, and those with weights of their own
// become its groups or channels.
#include "ops/indexing.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "transforms/batched_call.h"

namespace mg::policies {
namespace {

// [..., count * n, ...] to [count, ..., n, ...]
Tensor unfolded(const Tensor& y, int dim, int64_t count) {
  Shape shape = y.shape().with(dim, y.size(dim) / count);
  shape.insert(dim, count);
  return move_dim(reshape(y, shape), dim, 0);
}

// The reverse.
Tensor folded(const Tensor& physical, int dim) { return flatten(move_dim(physical, 0, dim), dim, dim + 1); }

Value run_on_longer_batch(BatchedCall& call) {
  call.arguments[0] = folded(call.physical(0), 0);
  return call.run([&](const Tensor& y) { return unfolded(y, 0, call.vmap.size); });
}

// A norm whose weight or bias is batched runs without them. They broadcast once they have `trailing` more dimensions.
Batched apply_affine_apart(BatchedCall& call, const Shape& shape, int trailing) {
  const auto take = [&](size_t i) {
    return i < call.arguments.size() ? std::exchange(call.arguments[i], {}).as<Tensor>() : Tensor();
  };
  const Tensor weight = take(call.position_of("weight")), bias = take(call.position_of("bias"));
  for (const Tensor& x : {weight, bias})
    if (x.defined() && x.shape() != shape) return {};
  Shape broadcasting = shape;
  for (int d = 0; d < trailing; ++d) broadcasting.push_back(1);
  const auto scope = call.one_sample();
  Tensor y = call.op.dispatch(call.arguments).as<Tensor>();
  if (weight.defined()) y = y * view(weight, broadcasting);
  return bias.defined() ? y + view(bias, broadcasting) : y;
}

bool has_batched_affine(const BatchedCall& call) {
  return call.is_batched(call.position_of("weight")) || call.is_batched(call.position_of("bias"));
}

}  // namespace

Batched product(BatchedCall& call) {
  const Vmap& vmap = call.vmap;
  const Tensor a = call.tensor(0), b = call.tensor(1);
  if (a.ndim() == 0 || b.ndim() == 0 || a.size(-1) != b.size(b.ndim() == 1 ? 0 : -2)) return {};
  if (!vmap.batches(b) && b.ndim() <= 2) return vmap.wrap(matmul(vmap.physical(a), b));
  if (!vmap.batches(a) && a.ndim() <= 2 && b.ndim() == 1)
    return vmap.wrap(matmul(vmap.physical(b), a.ndim() == 2 ? transposed(a) : a));

  const int rank = std::max({a.ndim(), b.ndim(), 2});
  const Tensor right = b.ndim() == 1 ? transposed(call.aligned(b, rank)) : call.aligned(b, rank);
  const Tensor y = matmul(call.aligned(a, rank), right);
  Shape dropped;
  if (a.ndim() == 1) dropped.push_back(-2);
  if (b.ndim() == 1) dropped.push_back(-1);
  return vmap.wrap(dropped.empty() ? y : squeeze(y, dropped));
}

Batched linear(BatchedCall& call) {
  const Tensor x = call.tensor(0), weight = call.tensor(1), bias = call.tensor(2);
  if (x.ndim() == 0 || weight.ndim() > 2) return {};
  if (!call.is_batched(1) && !call.is_batched(2)) {
    call.arguments[0] = call.physical(0);
    return call.run();
  }
  const auto scope = call.one_sample();
  const Tensor y = matmul(x, weight.ndim() == 2 ? transposed(weight) : weight);
  return bias.defined() ? y + bias : y;
}

Batched addmm(BatchedCall& call) {
  const Tensor addend = call.tensor(0);
  const Scalar beta = call.arguments[3].as<Scalar>(), alpha = call.arguments[4].as<Scalar>();
  if (!is_floating(addend.dtype()) || addend.ndim() > 2) return {};
  const auto scope = call.one_sample();
  const Tensor y = mm(call.tensor(1), call.tensor(2)) * alpha;
  return beta.equals(0) ? y : add_scaled(y, addend, beta);
}

// The layers, which take an image, a weight and a bias, and the three ops of ops/convolution.cpp that rules call.
Batched convolution(BatchedCall& call) {
  const bool gives_weight = call.position_of("weight") == call.arguments.size();
  const int dims = gives_weight ? call.arguments[2].as<Shape>().size() : call.tensor(1).ndim() - 2;
  const int channels = call.tensor(0).ndim() - dims - 1;
  if (dims < 1 || (channels != 0 && channels != 1)) return {};
  if (!gives_weight && !call.is_batched(1) && !call.is_batched(2)) {
    if (channels == 1) return run_on_longer_batch(call);
    call.arguments[0] = call.physical(0);
    return call.run();
  }
  call.arguments[0] = folded(call.physical(0), channels);
  call.arguments[1] = folded(call.physical(1), gives_weight ? channels : 0);
  if (call.tensor(2).defined()) call.arguments[2] = flatten(call.physical(2));
  Value& groups = call.arguments[call.position_of("groups")];
  groups = checked_multiply(groups.as<int64_t>(), call.vmap.size);
  return call.run([&](const Tensor& y) { return unfolded(y, gives_weight ? 0 : channels, call.vmap.size); });
}

Batched pooling(BatchedCall& call) {
  return call.tensor(0).ndim() >= 2 ? Batched(run_on_longer_batch(call)) : Batched();
}

Batched row_norm(BatchedCall& call) {
  const Shape shape = call.arguments[1].as<Shape>();
  if (call.tensor(0).ndim() < shape.size()) return {};
  if (has_batched_affine(call)) return apply_affine_apart(call, shape, 0);
  call.arguments[0] = call.physical(0);
  return call.run();
}

Batched channel_norm(BatchedCall& call) {
  const Tensor x = call.tensor(0);
  if (x.ndim() < 2) return {};
  if (has_batched_affine(call)) return apply_affine_apart(call, {x.size(1)}, x.ndim() - 2);
  const size_t flag = call.position_of("training");
  const bool is_training = flag < call.arguments.size() && call.arguments[flag].as<bool>();
  if (!is_training && !call.is_batched(1) && !call.is_batched(2)) return run_on_longer_batch(call);

  // Batch norm, with statistics for each sample.
  Tensors running;
  for (const size_t i : {1, 2}) {
    if (!is_training || !call.tensor(i).defined()) continue;
    call.vmap.make_batched(call.op, call.tensor(i));
    running.push_back(call.physical(i));
  }
  call.arguments[0] = folded(call.physical(0), 1);
  for (size_t i = 1; i < flag; ++i)
    if (call.tensor(i).defined()) call.arguments[i] = flatten(call.physical(i));
  const Value result = call.run([&](const Tensor& y) { return unfolded(y, 1, call.vmap.size); });
  for (size_t i = 0; i < running.size(); ++i)
    if (!shares_memory(running[i], call.tensor(i + 1))) copy_(running[i], view(call.tensor(i + 1), running[i].shape()));
  return result;
}

Batched class_loss(BatchedCall& call) {
  const Tensor input = call.tensor(0), target = call.tensor(1), weight = call.tensor(2);
  const std::string reduction = std::exchange(call.arguments[4], "none").as<std::string>();
  const bool is_known = reduction == "none" || reduction == "sum" || reduction == "mean";
  if (!is_known || call.is_batched(2) || input.ndim() != target.ndim() + 1) return {};
  for (const size_t i : {0, 1}) call.arguments[i] = target.ndim() ? folded(call.physical(i), 0) : call.physical(i);
  const Tensor losses =
      call.run([&](const Tensor& y) { return view(y, call.with_batch(target.shape())); }).as<Tensor>();
  if (reduction == "none") return losses;

  const auto scope = call.one_sample();
  if (reduction == "sum") return sum(losses);
  const Tensor classes = to(target, DType::int64), counts = ne(classes, call.arguments[3].as<int64_t>());
  const Tensor shares = weight.defined() ? index(weight, {flatten(classes * counts)}) * flatten(counts) : counts;
  return sum(losses) / sum(shares);
}

}  // namespace mg::policies
