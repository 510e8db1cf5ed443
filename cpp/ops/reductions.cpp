#include "ops/reductions.h"

#include "autograd/recording.h"
#include "kernels/reductions.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/views.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

using kernels::Reduction;

// Which dimensions a reduction removes, and the shapes that result.
struct Plan {
  unsigned mask;
  Shape kept;         // the input's shape, with 1 for each reduced dimension
  Shape shape;        // the result's
  int64_t count = 1;  // of elements behind each result

  Plan(const char* op, const Tensor& x, const Shape& dims, bool keepdim)
      : Plan(dims.empty() ? ~0u : dim_mask(op, dims, x.ndim()), x, keepdim) {}

  Plan(unsigned mask, const Tensor& x, bool keepdim) : mask(mask), kept(x.shape()) {
    for (int d = 0; d < x.ndim(); ++d) {
      if (reduces(d)) count *= x.size(d), kept[d] = 1;
      if (keepdim || !reduces(d)) shape.push_back(kept[d]);
    }
  }

  bool reduces(int64_t dim) const { return mask >> dim & 1; }
};

Tensor widened(const Tensor& x) { return is_floating(x.dtype()) ? x : to(x, DType::int64); }

// The kernels read contiguous memory. If that copy of `x` would be large, and far larger than its data, as it is after
// `expand` or `unfold`, this gives the dimension along which to halve it first.
std::optional<int> dim_to_halve(const Tensor& x, unsigned allowed = ~0u) {
  constexpr int64_t most_elements_to_copy = 1 << 20;
  if (x.numel() <= most_elements_to_copy || x.is_contiguous() || x.numel() <= 2 * extent(x.layout())) return {};
  std::optional<int> longest;
  for (int d = 0; d < x.ndim(); ++d)
    if (allowed >> d & 1 && x.size(d) > (longest ? x.size(*longest) : 1)) longest = d;
  return longest;
}

Tensors halves(const Tensor& x, int dim) { return split(detach(x), {x.size(dim) / 2, (x.size(dim) + 1) / 2}, dim); }

// The kernel walks one axis, so each run of neighbouring reduced dimensions takes one pass, the innermost first.
Tensor reduce(Reduction reduction, Tensor x, const Plan& plan) {
  const GradMode off(false);
  if (const std::optional<int> dim = dim_to_halve(x)) {
    Tensors parts = halves(x, *dim);
    for (Tensor& part : parts) part = reduce(reduction, part, Plan(plan.mask, part, true));
    const Tensor joined = cat(parts, *dim);
    return reduce(of_partial_results(reduction), joined, plan);
  }
  if (reduction == Reduction::sum || reduction == Reduction::prod) x = widened(x);
  const Tensor out = empty_as(x, plan.shape);
  if (out.numel() == 0) return out;

  // A transposed input is read in the order of its memory.
  const Shape order = memory_order(x.is_contiguous() ? Shape::filled(x.ndim(), 0) : x.strides());
  Tensor rest = x.is_contiguous() ? x : contiguous(permute(x, order));
  Shape shape = rest.shape();
  for (int end = x.ndim(), begin; end > 0; end = begin - 1) {
    for (begin = end; begin > 0 && plan.reduces(order[begin - 1]);) --begin;
    const kernels::Axis axis{shape.product(0, begin), shape.product(begin, end), shape.product(end)};
    if (axis.length == 1) continue;
    std::fill(shape.begin() + begin, shape.begin() + end, 1);
    const bool is_last = x.is_contiguous() && shape == plan.kept;
    const Tensor partial = is_last ? out : empty_as(x, shape);
    kernels::launch(x.device(), kernels::Reduce{reduction, axis, rest, partial});
    if (is_last) return out;
    rest = partial, reduction = of_partial_results(reduction);
  }
  copy_elements(permute(view(out, plan.kept), order), rest);
  return out;
}

// For each element, the product of the others along dimension 0. It multiplies neighbours up a tree and never divides,
// so zeros need no special case at any order of derivative.
Tensor product_of_others(const Tensor& x) {
  const int64_t count = x.size(0), half = ceil_div(count, 2);
  const auto ones = [&](int64_t rows) { return full(x.shape().with(0, rows), 1, x.dtype(), x.device()); };
  if (count <= 1) return ones(count);
  const Tensors pair = split(cat({x, ones(count % 2)}, 0), {half, half}, 0);
  const Tensor outside_pair = product_of_others(pair[0] * pair[1]);
  return narrow(cat({outside_pair * pair[1], outside_pair * pair[0]}, 0), 0, 0, count);
}

Tensor extreme(const char* op, Reduction reduction, const Tensor& x, const Shape& dims, bool keepdim) {
  const Plan plan(op, x, dims, keepdim);
  check(plan.count > 0 || !dims.empty(), op, ": an empty tensor has no extreme; specify a dim whose size is not zero");
  check<IndexError>(plan.count > 0, op, ": expected dims ", dims, " of shape ", x.shape(), " to have non-zero size");
  const Tensor out = reduce(reduction, x, plan);
  if (Recording entry{op,
                      "dx = g, shared evenly among the elements that equal y",
                      {x},
                      out,
                      {{"dim", dims}, {"keepdim", keepdim}}}) {
    entry.rule(0, [x = entry.save(x), y = entry.save(out), dims, kept = plan.kept](const Tensor& g) {
      const Tensor wins = eq(x, reshape(y, kept)) | isnan(x);
      return where(wins, reshape(g, kept) / sum(wins, dims, true), 0);
    });
  }
  return out;
}

Tensor position_of(const char* op, Reduction reduction, const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  const Plan plan(op, x, dim ? Shape{*dim} : Shape{}, keepdim);
  check<IndexError>(plan.count > 0, op, ": expected the reduced dimension to have non-zero size, but the shape is ",
                    x.shape());
  if (const std::optional<int> other = dim_to_halve(x, ~plan.mask)) {
    Tensors parts = halves(x, *other);
    for (Tensor& part : parts) part = position_of(op, reduction, part, dim, true);
    return view(cat(parts, *other), plan.shape);
  }
  const kernels::Axis axis =
      dim ? kernels::axis_of(x.shape(), wrap_dim(op, *dim, x.ndim())) : kernels::Axis{1, x.numel(), 1};
  const Tensor out = empty(plan.shape, DType::int64, x.device());
  kernels::launch(x.device(), kernels::ArgReduce{reduction, axis, contiguous(detach(x)), out});
  return out;
}

}  // namespace

Tensor sum(const Tensor& x, const Shape& dims, bool keepdim) {
  const Plan plan("sum", x, dims, keepdim);
  const Tensor out = reduce(Reduction::sum, x, plan);
  if (Recording entry{
          "sum", "dx = g, repeated for each summed element", {x}, out, {{"dim", dims}, {"keepdim", keepdim}}})
    entry.rule(0, [kept = plan.kept, shape = x.shape()](const Tensor& g) { return expand(reshape(g, kept), shape); });
  return out;
}

Tensor mean(const Tensor& x, const Shape& dims, bool keepdim) {
  check(is_floating(x.dtype()), "mean: the input must be floating point, but got ", x.dtype(), "; call .float() first");
  const Plan plan("mean", x, dims, keepdim);
  const Tensor out = reduce(Reduction::sum, x, plan) / plan.count;
  if (Recording entry{
          "mean", "dx = g / n, repeated for each of the n elements", {x}, out, {{"dim", dims}, {"keepdim", keepdim}}})
    entry.rule(
        0, [plan, shape = x.shape()](const Tensor& g) { return expand(reshape(g / plan.count, plan.kept), shape); });
  return out;
}

Tensor prod(const Tensor& x, const Shape& dims, bool keepdim) {
  check<TypeError>(dims.size() <= 1, "prod: expected one dimension, but got ", dims);
  const Plan plan("prod", x, dims, keepdim);
  const Tensor out = reduce(Reduction::prod, x, plan);
  if (Recording entry{
          "prod", "dx = g * the product of the other elements", {x}, out, {{"dim", dims}, {"keepdim", keepdim}}}) {
    entry.rule(0, [saved = entry.save(x), dims, kept = plan.kept](const Tensor& g) {
      const Tensor x = saved;
      if (dims.empty() || x.ndim() == 0) return g * reshape(product_of_others(flatten(x)), x.shape());
      return reshape(g, kept) * transpose(product_of_others(transpose(x, 0, dims[0])), 0, dims[0]);
    });
  }
  return out;
}

Tensor sum_of_squares(const Tensor& x, const Shape& dims, bool keepdim) {
  const Plan plan("sum_of_squares", x, dims, keepdim);
  return reduce(Reduction::sum_of_squares, plan.count == 1 ? square(detach(x)) : x, plan);  // which only copies then
}

Tensor amax(const Tensor& x, const Shape& dims, bool keepdim) {
  return extreme("amax", Reduction::max, x, dims, keepdim);
}
Tensor amin(const Tensor& x, const Shape& dims, bool keepdim) {
  return extreme("amin", Reduction::min, x, dims, keepdim);
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return position_of("argmax", Reduction::max, x, dim, keepdim);
}

Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return position_of("argmin", Reduction::min, x, dim, keepdim);
}

Tensor cumsum(const Tensor& x, int64_t dim) {
  const int d = wrap_dim("cumsum", dim, x.ndim());
  const Tensor in = contiguous(widened(detach(x))), out = empty_as(in, x.shape());
  kernels::launch(x.device(), kernels::CumulativeSum{kernels::axis_of(x.shape(), d), in, out});
  if (Recording entry{"cumsum", "dx[i] = the sum of g[j] over j >= i", {x}, out, {{"dim", d}}})
    entry.rule(0, [d](const Tensor& g) { return flip(cumsum(flip(g, {d}), d), {d}); });
  return out;
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  const int extra = x.ndim() - shape.size();
  Shape dims;
  for (int d = 0; d < x.ndim(); ++d)
    if (d < extra || shape[d - extra] != x.size(d)) dims.push_back(d);
  if (dims.empty()) return x;
  const Tensor total = sum(x, dims, extra == 0);
  return total.shape() == shape ? total : reshape(total, shape);
}

}  // namespace mg
