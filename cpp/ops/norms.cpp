#include "ops/norms.h"

#include "autograd/recording.h"
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

// The shape of `x` with 1 for each reduced dimension, after checking the arguments.
Shape kept_shape(const char* op, const Tensor& x, const Shape& dims) {
  check(is_floating(x.dtype()), op, ": the input must be floating point, but got ", x.dtype(), "; call .float() first");
  const unsigned mask = dims.empty() ? ~0u : dim_mask(op, dims, x.ndim());
  Shape kept = x.shape();
  for (int d = 0; d < x.ndim(); ++d)
    if (mask >> d & 1) kept[d] = 1;
  return kept;
}

// g / y, and 0 where y is 0. The inner `where` keeps higher derivatives finite there too.
Tensor over_root(const Tensor& g, const Tensor& y) {
  const Tensor is_zero = eq(y, 0);
  return where(is_zero, 0, g / where(is_zero, 1, y));
}

// Centring first avoids the cancellation in mean(x^2) - mean(x)^2. Measuring from a row's first element makes a
// constant row exactly zero, which its rounded mean would not.
Tensor centred(const Tensor& x, const Shape& dims, const Shape& kept) {
  Tensor rows = to(x, computed_in(x.dtype()));
  Tensor first = detach(rows);
  for (int d = 0; d < x.ndim(); ++d)
    if (kept[d] < x.size(d)) first = narrow(first, d, 0, 1);
  rows = rows - first;
  return rows - mean(rows, dims, true);
}

// The sum of squares about the mean, in the shape `kept`. An expanded dimension is read once.
Tensor squares_about_mean(Tensor x, const Shape& dims, const Shape& kept) {
  double repeats = 1;
  for (int d = 0; d < x.ndim(); ++d) {
    if (x.stride(d) != 0 || x.size(d) < 2) continue;
    if (kept[d] == 1) repeats *= x.size(d);
    x = narrow(x, d, 0, 1);
  }
  Tensor squares;
  if (const std::optional<int> dim = dim_to_halve(x, dims.empty() ? 0 : ~dim_mask("var", dims, x.ndim()))) {
    Tensors parts = halves(x, *dim);
    for (Tensor& part : parts) part = squares_about_mean(part, dims, kept_shape("var", part, dims));
    squares = cat(parts, *dim);
  } else {
    squares = sum_of_squares(centred(x, dims, kept), dims, true);
  }
  return expand(repeats == 1 ? squares : squares * repeats, kept);
}

const Op variance_op{
    variance,
    {"var(input, dim, correction, keepdim)", "The variance.", "dx = 2 g * (x - mean(x)) / (n - correction)",
     rules_only | batch::reduction, "input.var(dim or None, correction=correction, keepdim=keepdim)"}};
const Op deviation_op{standard_deviation,
                      {"std(input, dim, correction, keepdim)", "The standard deviation.",
                       "dx = g * (x - mean(x)) / ((n - correction) * y)", rules_only | batch::reduction,
                       "input.std(dim or None, correction=correction, keepdim=keepdim)"}};

Tensor spread(const Tensor& x, const Shape& dims, double correction, bool keepdim, bool takes_root) {
  const Op& op = takes_root ? deviation_op : variance_op;
  if (interceptor) return op.intercept(x, dims, correction, keepdim);
  const Shape kept = kept_shape(op.name.c_str(), x, dims);
  const double divisor = std::max(x.numel() / std::max<int64_t>(kept.product(), 1) - correction, 0.0);
  if (is_complex(x.dtype())) {
    const Tensor total =
        variance(real_part(x), dims, correction, keepdim) + variance(imaginary_part(x), dims, correction, keepdim);
    return takes_root ? sqrt(total) : total;
  }
  Shape shape;
  for (int d = 0; d < x.ndim(); ++d)
    if (keepdim || !(dims.empty() || dim_mask(op.name.c_str(), dims, x.ndim()) >> d & 1)) shape.push_back(kept[d]);
  Tensor out = reshape(squares_about_mean(detach(x), dims, kept), shape) / divisor;
  out = to(takes_root ? sqrt(out) : out, x.dtype());
  if (Recording entry{op, x, out, dims, correction, keepdim}) {
    entry.rule(
        0, [=, dtype = x.dtype(), x = entry.save(x), y = takes_root ? entry.save(out) : Saved()](const Tensor& g) {
          return reshape((takes_root ? over_root(g, y) : 2 * g) / divisor, kept) * to(centred(x, dims, kept), dtype);
        });
  }
  return out;
}

}  // namespace

const Op norm_op{norm,
                 {"norm(input, dim=None, keepdim=False)", "The Euclidean length.", "dx = g * x / y, or 0 where y = 0",
                  package_only | batch::reduction, "torch.linalg.vector_norm(input, 2, dim or None, keepdim)"}};

Tensor norm(const Tensor& x, const Shape& dims, bool keepdim) {
  if (interceptor) return norm_op.intercept(x, dims, keepdim);
  const Shape kept = kept_shape("norm", x, dims);
  if (is_complex(x.dtype())) return norm(abs(x), dims, keepdim);
  const Tensor out = to(sqrt(sum_of_squares(x, dims, keepdim)), x.dtype());
  if (Recording entry{norm_op, x, out, dims, keepdim}) {
    entry.rule(0, [x = entry.save(x), y = entry.save(out), kept](const Tensor& g) {
      return reshape(over_root(g, y), kept) * x;
    });
  }
  return out;
}

Tensor variance(const Tensor& x, const Shape& dims, double correction, bool keepdim) {
  return spread(x, dims, correction, keepdim, false);
}

Tensor standard_deviation(const Tensor& x, const Shape& dims, double correction, bool keepdim) {
  return spread(x, dims, correction, keepdim, true);
}

// Also takes `var(x, False)`, in which the flag stands where `dim` does.
static Tensor spread_as_called(bool takes_root, const Tensor& x, const Value& dim, std::optional<bool> unbiased,
                               bool keepdim, std::optional<double> correction) {
  const bool is_flag = dim.get_if<Scalar>() && dim.as<Scalar>().dtype() == DType::boolean;
  if (is_flag) unbiased = dim.as<bool>();
  check<TypeError>(!unbiased || !correction, "give unbiased or correction, not both");
  return spread(x, is_flag ? Shape{} : dim.as<Shape>(), correction.value_or(unbiased.value_or(true)), keepdim,
                takes_root);
}

const Op composed_spreads[] = {
    {with_first<spread_as_called, false>(),
     {"var(input, dim=None, unbiased=None, keepdim=False, *, correction=None)",
      "The squared deviations from the mean, over n - correction (by default n - 1).", "", is_composed}},
    {with_first<spread_as_called, true>(),
     {"std(input, dim=None, unbiased=None, keepdim=False, *, correction=None)", "The square root of var.", "",
      is_composed}},
};

}  // namespace mg
