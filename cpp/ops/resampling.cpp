// Interpolation along one dimension and its transpose: two ops, each of which is the other's rule.
#include "kernels/resampling.h"

#include "autograd/recording.h"
#include "ops/copies.h"
#include "seam/batching.h"
#include "seam/op.h"

namespace mg {
namespace {

Tensor resample(const Tensor& x, int64_t dim, const Tensor& pixels, const Tensor& weights);
Tensor resample_backward(const Tensor& g, int64_t dim, const Tensor& pixels, const Tensor& weights, int64_t length);

const Op resample_op{resample,
                     {"resample(input, dim, pixels, weights)",
                      "Weighted sums of slices along `dim`, by constant tables [taps, outputs]. See `F.interpolate`.",
                      "dx = 0, then dx[pixels] += weights * g", package_only | batch::pooling,
                      "(input.movedim(dim, -1)[..., pixels] * weights).sum(-2).movedim(-1, dim)"}};

const Op resample_backward_op{resample_backward,
                              {"resample_backward(grad, dim, pixels, weights, length)", "The transpose of `resample`.",
                               "dgrad = resample(g)", rules_only | batch::pooling,
                               "pull_back(lambda x: (x.movedim(dim, -1)[..., pixels] * weights).sum(-2)"
                               ".movedim(-1, dim), zeros, grad)"}};

Tensor banded_product(const Tensor& x, int64_t dim, const Tensor& pixels, const Tensor& weights, int64_t length,
                      bool is_transposed) {
  const int d = wrap_dim("resample", dim, x.ndim());
  const auto as_slices = [d](const Tensor& whole) {
    int64_t before = 1, after = 1;
    for (int i = 0; i < whole.ndim(); ++i) (i < d ? before : after) *= i == d ? 1 : whole.size(i);
    return whole.alias({{before, whole.size(d), after}, {whole.size(d) * after, after, 1}, whole.layout().offset});
  };
  const Tensor out = empty_as(x, x.shape().with(d, length));
  if (out.numel() > 0)
    kernels::launch(out.device(), kernels::Resample{as_slices(elements_of(x)), elements_of(pixels),
                                                    elements_of(weights), as_slices(out), is_transposed});
  return out;
}

Tensor resample(const Tensor& x, int64_t dim, const Tensor& pixels, const Tensor& weights) {
  if (interceptor) return resample_op.intercept(x, dim, pixels, weights);
  check(pixels.ndim() == 2 && pixels.numel() > 0 && pixels.shape() == weights.shape() &&
            pixels.dtype() == DType::int64 && weights.dtype() == x.dtype() && is_floating(x.dtype()) &&
            pixels.device() == x.device() && weights.device() == x.device() && !requires_grad(weights),
        "resample: expected constant tables [taps, outputs] of int64 and of the input's floats, but got ",
        pixels.dtype(), " ", pixels.shape(), " and ", weights.dtype(), " ", weights.shape());
  const int64_t length = x.size(wrap_dim("resample", dim, x.ndim()));
  check(dim > 0 && length > 0, "resample: dimension ", dim, " of ", x.shape(), " is the batch, or is empty");
  const Tensor out = banded_product(x, dim, pixels, weights, pixels.size(1), false);
  if (Recording entry{resample_op, {x, pixels, weights}, out, dim})
    entry.rule(0, [=, pixels = entry.save(pixels), weights = entry.save(weights)](const Tensor& g) {
      return resample_backward(g, dim, pixels, weights, length);
    });
  return out;
}

Tensor resample_backward(const Tensor& grad, int64_t dim, const Tensor& pixels, const Tensor& weights, int64_t length) {
  if (interceptor) return resample_backward_op.intercept(grad, dim, pixels, weights, length);
  const Tensor out = banded_product(grad, dim, pixels, weights, length, true);
  if (Recording entry{resample_backward_op, {grad, pixels, weights}, out, dim, length})
    entry.rule(0, [=, pixels = entry.save(pixels), weights = entry.save(weights)](const Tensor& g) {
      return resample(g, dim, pixels, weights);
    });
  return out;
}

}  // namespace
}  // namespace mg
