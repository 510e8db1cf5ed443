#include "ops/attention.h"

#include <cmath>

#include "autograd/recording.h"
#include "kernels/attention.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "ops/softmax.h"
#include "ops/views.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

constexpr const char* op = "scaled_dot_product_attention";
constexpr double hidden = -std::numeric_limits<double>::infinity();

Shape batch_of(const Tensor& x) { return leading(x.shape()); }

Shape matrices(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows), batch.push_back(columns);
  return batch;
}

// Returns the leading dimensions of the weights.
Shape check_weights(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal) {
  check_same_float_type(op, {query, key});
  check_same_device(op, {query, mask});
  check(query.ndim() >= 2 && key.ndim() >= 2 && query.size(-1) == key.size(-1), op,
        ": expected a query [..., L, D] and a key [..., S, D], but got shapes ", query.shape(), " and ", key.shape());
  const Shape batch = broadcast_shapes(op, batch_of(query), batch_of(key));
  if (!mask.defined()) return batch;
  check(!is_causal, op, ": give either attn_mask or is_causal=True, not both");
  check(mask.dtype() == DType::boolean || mask.dtype() == DType::float32 || mask.dtype() == query.dtype(), op,
        ": attn_mask must be bool, float32 or the query's ", query.dtype(), ", but it is ", mask.dtype());
  const Shape scores = matrices(batch, query.size(-2), key.size(-2));
  check(broadcasts_to(mask.shape(), scores), op, ": attn_mask of shape ", mask.shape(),
        " does not broadcast to the scores' shape ", scores);
  return batch;
}

double scale_for(const Tensor& query, std::optional<double> scale) {
  return scale.value_or(1 / std::sqrt(std::max<double>(query.size(-1), 1)));
}

Tensor additive(const Tensor& mask, const Tensor& query) {
  return mask.dtype() == DType::boolean ? where(mask, zeros_as(query, {}), hidden) : to(mask, query.dtype());
}

// A tensor as the kernels read it: broadcast to `batch`, with contiguous rows. Most need no copy for that.
Tensor per_head(const Tensor& x, const Shape& batch) {
  const Tensor rows = x.stride(-1) == 1 ? x : elements_of(x);
  const Shape shape = matrices(batch, x.size(-2), x.size(-1));
  return shape == x.shape() ? rows : expand(detach(rows), shape);
}

Tensor kernel_mask(const Tensor& mask, const Tensor& query, const Tensor& key, const Shape& batch) {
  if (!mask.defined()) return mask;
  Tensor values = additive(mask.alias(without_repeats(mask.layout())), query);
  while (values.ndim() < 2) values = unsqueeze(values, 0);
  return expand(contiguous(transposed(values)), matrices(batch, key.size(-2), query.size(-2)));
}

// Room for `x` with `columns` in each row, in the memory order of `x`. Heads that were split from one wide row are
// thereby joined again without a copy, in the result and in the gradients.
Tensor empty_in_order_of(const Tensor& x, int64_t columns) {
  const int last = x.ndim() - 1;
  const Shape shape = x.shape().with(last, columns), order = memory_order(x.strides());
  if (std::ranges::count(x.strides(), 0) > 0) return empty_as(x, shape);
  checked_numel(shape);
  Shape strides = Shape::filled(x.ndim(), 1);
  int64_t stride = columns;
  for (int i = last; i >= 0; --i)
    if (order[i] != last) strides[order[i]] = std::exchange(stride, stride * shape[order[i]]);
  return empty_strided(shape, strides, x.dtype(), x.device());
}

}  // namespace

const Op attention_weights_op{attention_weights,
                              {"attention_weights(query, key, attn_mask=None, is_causal=False, scale=None)",
                               "softmax(scale * query key^T + attn_mask), with zeros for a query that sees no key.", "",
                               is_composed | package_only}};

Tensor attention_weights(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal,
                         std::optional<double> scale) {
  check_weights(query, key, mask, is_causal);
  Tensor scores = matmul(query * scale_for(query, scale), transposed(key));
  if (is_causal) {
    const auto positions = [](const Tensor& x) { return arange(0, 1, x.size(-2), DType::int64, x.device()); };
    scores = where(unsqueeze(positions(query), 1) >= positions(key), scores, hidden);
  }
  if (!mask.defined() || scores.numel() == 0) return softmax(scores, -1);
  scores = scores + additive(mask, query);
  const Tensor sees_nothing = eq(amax(detach(scores), {-1}, true), hidden);
  return where(sees_nothing, 0, softmax(where(sees_nothing, 0, scores), -1));
}

const Op attention_op{
    attention,
    {"scaled_dot_product_attention(query, key, value, attn_mask=None, is_causal=False, scale=None)",
     "softmax(scale * query key^T + attn_mask) value, in one fused op.",
     "p = softmax(c q k^T), h = g v^T, ds = p * (h - sum(p * h)): dq = c ds k, dk = c ds^T q, dv = p^T g",
     casts_down | package_only,
     "F.scaled_dot_product_attention(query, key, value, attn_mask, is_causal=is_causal, scale=scale)"}};

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, bool is_causal,
                 std::optional<double> given_scale) {
  if (any_interceptor(&Interceptor::opens_fused_ops))
    return matmul(attention_weights(query, key, mask, is_causal, given_scale), value);
  if (interceptor) return attention_op.intercept(query, key, value, mask, is_causal, given_scale);
  const Shape batch = broadcast_shapes(op, check_weights(query, key, mask, is_causal), batch_of(value));
  check_same_float_type(op, {query, value});
  check(value.ndim() >= 2 && value.size(-2) == key.size(-2), op,
        ": expected a key [..., S, D] and a value [..., S, E], but got shapes ", key.shape(), " and ", value.shape());
  const double scale = scale_for(query, given_scale);
  const bool is_empty = query.numel() == 0 || key.numel() == 0 || value.numel() == 0;
  // The fused kernel gives each query a lane, which is wasteful for the single query of a generation step.
  const bool is_lone_query = query.size(-2) == 1 && key.numel() >= 1 << 16;
  const bool has_kernel = query.device() == Device::cpu || kernels::suits_cuda(query, value, batch.product());
  if (is_empty || is_lone_query || needs_recording(mask) || !has_kernel)
    return matmul(attention_weights(query, key, mask, is_causal, scale), value);

  const Tensor queries = per_head(query, batch), out = empty_in_order_of(queries, value.size(-1));
  kernels::launch(out.device(), kernels::Attention{{queries, per_head(key, batch), per_head(value, batch),
                                                    kernel_mask(mask, query, key, batch), is_causal, scale},
                                                   out});

  Recording entry{attention_op, {query, key, value, mask}, out, is_causal, scale};
  if (!entry) return out;
  entry.joint_rule([=, query = entry.save(query), key = entry.save(key), value = entry.save(value),
                    mask = entry.save(mask)](const Tensors& g, const std::vector<bool>& needed) -> Tensors {
    if (rules_must_compose()) {
      const Tensor p = attention_weights(query, key, mask, is_causal, scale), h = matmul(g[0], transposed(value));
      const Tensor ds = p * (h - sum(p * h, {-1}, true)) * scale;
      return {matmul(ds, key), matmul(transposed(ds), query), matmul(transposed(p), g[0]), Tensor()};
    }
    const Tensor inputs[] = {per_head(query, batch), per_head(key, batch), per_head(value, batch)};
    Tensors gradients(4);
    for (int i = 0; i < 3; ++i)
      if (needed[i]) gradients[i] = empty_in_order_of(inputs[i], inputs[i].size(-1));
    kernels::launch(g[0].device(), kernels::AttentionBackward{{inputs[0], inputs[1], inputs[2],
                                                               kernel_mask(mask, query, key, batch), is_causal, scale},
                                                              per_head(g[0], batch),
                                                              gradients[0],
                                                              gradients[1],
                                                              gradients[2]});
    return gradients;
  });
  return out;
}

}  // namespace mg
