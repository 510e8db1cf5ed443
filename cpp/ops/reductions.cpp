#include "ops/reductions.h"

#include "autograd/recording.h"
#include "kernels/reductions.h"
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/views.h"
#include "seam/batching.h"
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

// Totals are kept in int64, or in at least float32. That of 16-bit floats is rounded once, at the end.
Tensor widened(const Tensor& x) { return to(x, is_floating(x.dtype()) ? computed_in(x.dtype()) : DType::int64); }
Tensor rounded_like(const Tensor& x, Tensor total) { return is_16_bit_float(x.dtype()) ? to(total, x.dtype()) : total; }

// The kernel walks one axis, so each run of neighbouring reduced dimensions takes one pass, the innermost first.
Tensor reduce(Reduction reduction, Tensor x, const Plan& plan) {
  const GradMode off(false);
  if (const std::optional<int> dim = dim_to_halve(x)) {
    Tensors parts = halves(x, *dim);
    for (Tensor& part : parts) part = reduce(reduction, part, Plan(plan.mask, part, true));
    const Tensor joined = cat(parts, *dim);
    return reduce(of_partial_results(reduction), joined, plan);
  }
  if (reduction != Reduction::max && reduction != Reduction::min) x = widened(x);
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

Tensor extreme(const Op& declared, Reduction reduction, const Tensor& x, const Shape& dims, bool keepdim) {
  if (interceptor) return declared.intercept(x, dims, keepdim);
  const char* op = declared.name.c_str();
  const Plan plan(op, x, dims, keepdim);
  check(plan.count > 0 || !dims.empty(), op, ": an empty tensor has no extreme; specify a dim whose size is not zero");
  check<IndexError>(plan.count > 0, op, ": expected dims ", dims, " of shape ", x.shape(), " to have non-zero size");
  const Tensor out = reduce(reduction, x, plan);
  if (Recording entry{declared, {x}, out, dims, keepdim}) {
    entry.rule(0, [x = entry.save(x), y = entry.save(out), dims, kept = plan.kept](const Tensor& g) {
      const Tensor wins = eq(x, reshape(y, kept)) | isnan(x);
      return where(wins, reshape(g, kept) / sum(wins, dims, true), 0);
    });
  }
  return out;
}

Tensor position_of(const Op& declared, Reduction reduction, const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  if (interceptor) return declared.intercept(x, dim, keepdim);
  const char* op = declared.name.c_str();
  const Plan plan(op, x, dim ? Shape{*dim} : Shape{}, keepdim);
  check<IndexError>(plan.count > 0, op, ": expected the reduced dimension to have non-zero size, but the shape is ",
                    x.shape());
  if (const std::optional<int> other = dim_to_halve(x, ~plan.mask)) {
    Tensors parts = halves(x, *other);
    for (Tensor& part : parts) part = position_of(declared, reduction, part, dim, true);
    return view(cat(parts, *other), plan.shape);
  }
  const kernels::Axis axis =
      dim ? kernels::axis_of(x.shape(), wrap_dim(op, *dim, x.ndim())) : kernels::Axis{1, x.numel(), 1};
  const Tensor out = empty(plan.shape, DType::int64, x.device());
  kernels::launch(x.device(), kernels::ArgReduce{reduction, axis, contiguous(detach(x)), out});
  return out;
}

}  // namespace

std::optional<int> dim_to_halve(const Tensor& x, unsigned allowed) {
  constexpr int64_t most_elements_to_copy = 1 << 20;
  if (x.numel() <= most_elements_to_copy || x.is_contiguous() || x.numel() <= 2 * extent(x.layout())) return {};
  std::optional<int> longest;
  for (int d = 0; d < x.ndim(); ++d)
    if (allowed >> d & 1 && x.size(d) > (longest ? x.size(*longest) : 1)) longest = d;
  return longest;
}

Tensors halves(const Tensor& x, int dim) { return split(detach(x), {x.size(dim) / 2, (x.size(dim) + 1) / 2}, dim); }

const Op sum_op{sum,
                {"sum(input, dim=None, keepdim=False, *, dtype=None)", "The sum over some dimensions, or all.",
                 "dx = g, repeated for each summed element", is_linear | batch::reduction}};

Tensor sum(const Tensor& x, const Shape& dims, bool keepdim, std::optional<DType> dtype) {
  if (dtype) return to(sum(to(x, *dtype), dims, keepdim), *dtype);
  if (interceptor) return sum_op.intercept(x, dims, keepdim, dtype);
  const Plan plan("sum", x, dims, keepdim);
  const Tensor out = rounded_like(x, reduce(Reduction::sum, x, plan));
  if (Recording entry{sum_op, {x}, out, dims, keepdim, dtype})
    entry.rule(0, [kept = plan.kept, shape = x.shape()](const Tensor& g) { return expand(reshape(g, kept), shape); });
  return out;
}

const Op mean_op{mean,
                 {"mean(input, dim=None, keepdim=False, *, dtype=None)", "The mean over some dimensions, or all.",
                  "dx = g / n, repeated for each of the n elements", is_linear | batch::reduction}};

Tensor mean(const Tensor& x, const Shape& dims, bool keepdim, std::optional<DType> dtype) {
  if (dtype) return to(mean(to(x, *dtype), dims, keepdim), *dtype);
  if (interceptor) return mean_op.intercept(x, dims, keepdim, dtype);
  check(is_floating(x.dtype()), "mean: the input must be floating point, but got ", x.dtype(), "; call .float() first");
  const Plan plan("mean", x, dims, keepdim);
  const Tensor out = rounded_like(x, reduce(Reduction::sum, x, plan) / plan.count);
  if (Recording entry{mean_op, {x}, out, dims, keepdim, dtype})
    entry.rule(
        0, [plan, shape = x.shape()](const Tensor& g) { return expand(reshape(g / plan.count, plan.kept), shape); });
  return out;
}

const Op prod_op{prod,
                 {"prod(input, dim=None, keepdim=False, *, dtype=None)", "The product over one dimension, or all.",
                  "dx = g * the product of the other elements", casts_up | batch::reduction,
                  "input.prod(*dim, keepdim) if dim else input.prod()"}};

Tensor prod(const Tensor& x, const Shape& dims, bool keepdim, std::optional<DType> dtype) {
  if (dtype) return to(prod(to(x, *dtype), dims, keepdim), *dtype);
  if (interceptor) return prod_op.intercept(x, dims, keepdim, dtype);
  check<TypeError>(dims.size() <= 1, "prod: expected one dimension, but got ", dims);
  const Plan plan("prod", x, dims, keepdim);
  if (is_complex(x.dtype())) return reshape(complex_prod(x, dims), plan.shape);
  const Tensor out = rounded_like(x, reduce(Reduction::prod, x, plan));
  if (Recording entry{prod_op, {x}, out, dims, keepdim, dtype}) {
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
  return reduce(Reduction::sum_of_squares, plan.count == 1 ? square(widened(detach(x))) : x,
                plan);  // which only copies then
}

const Op amax_op{amax,
                 {"amax(input, dim=None, keepdim=False)", "The maximum over some dimensions, or all.",
                  "dx = g, shared evenly among the elements that equal y", batch::reduction}};

Tensor amax(const Tensor& x, const Shape& dims, bool keepdim) {
  return extreme(amax_op, Reduction::max, x, dims, keepdim);
}
const Op amin_op{amin,
                 {"amin(input, dim=None, keepdim=False)", "The minimum over some dimensions, or all.",
                  "dx = g, shared evenly among the elements that equal y", batch::reduction}};

Tensor amin(const Tensor& x, const Shape& dims, bool keepdim) {
  return extreme(amin_op, Reduction::min, x, dims, keepdim);
}

const Op argmax_op{
    argmax, {"argmax(input, dim=None, keepdim=False)", "The position of the first maximum.", "", batch::reduction}};

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return position_of(argmax_op, Reduction::max, x, dim, keepdim);
}

const Op argmin_op{
    argmin, {"argmin(input, dim=None, keepdim=False)", "The position of the first minimum.", "", batch::reduction}};

Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return position_of(argmin_op, Reduction::min, x, dim, keepdim);
}

const Op cumsum_op{cumsum,
                   {"cumsum(input, dim, *, dtype=None)", "The running sums along a dimension.",
                    "dx[i] = the sum of g[j] over j >= i", is_linear | batch::dims}};

Tensor cumsum(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  if (dtype) return to(cumsum(to(x, *dtype), dim), *dtype);
  if (interceptor) return cumsum_op.intercept(x, dim, dtype);
  const int d = wrap_dim("cumsum", dim, x.ndim());
  const Tensor in = contiguous(is_floating(x.dtype()) ? detach(x) : widened(x)), out = empty_as(in, x.shape());
  kernels::launch(x.device(), kernels::CumulativeSum{kernels::axis_of(x.shape(), d), in, out});
  if (Recording entry{cumsum_op, {x}, out, d, dtype})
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
