// The reductions of `scatter_reduce` that are not sums. See minigrad/ops/indexing.py.
#include "autograd/recording.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/selection.h"
#include "ops/sorting.h"
#include "ops/views.h"

namespace mg {
namespace {

using kernels::PutCombined;

constexpr const char* op = "scatter_reduce";

Tensor ones_as(const Tensor& like, const Shape& shape) { return full(shape, 1, like.dtype(), like.device()); }

// The kernel is the CPU's, so a tensor on a GPU goes through the host.
Tensor combined(PutCombined::How how, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  check_same_device(op, {x, index, source});
  check(
      source.dtype() == x.dtype() && (is_floating(x.dtype()) || how == PutCombined::product) && !is_complex(x.dtype()),
      op, ": cannot reduce ", source.dtype(), " values into a tensor of ", x.dtype());
  check(x.ndim() > 0 && index.ndim() == x.ndim() && source.shape() == index.shape(), op, ": an index of shape ",
        index.shape(), " does not suit an input of shape ", x.shape(), " and a src of shape ", source.shape());
  const DType dtype = is_floating(x.dtype()) ? computed_in(x.dtype()) : DType::int64;
  const Tensor out = empty(x.shape(), dtype, Device::cpu), values = to(move_to(detach(source), Device::cpu), dtype);
  copy_elements(out, x);
  const kernels::Selection selection =
      elements_along(op, out, {move_to(index, Device::cpu)}, wrap_dim(op, dim, x.ndim()));
  kernels::launch(Device::cpu, PutCombined{selection, kernels::strided(values, selection.shape), how});
  return move_to(to(out, x.dtype()), x.device());
}

Tensor scatter_extreme(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, bool is_least);
const Op scatter_extreme_op{scatter_extreme,
                            {"scatter_extreme(input, dim, index, src, least)",
                             "The values of `scatter_reduce` by amax or amin, which adds their gradient.", "",
                             package_only | batch::existing_dims,
                             "input.scatter_reduce(dim, index, src, 'amin' if least else 'amax').detach()"}};

Tensor scatter_extreme(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, bool is_least) {
  if (interceptor) return scatter_extreme_op.intercept(x, dim, index, source, is_least);
  return combined(is_least ? PutCombined::least : PutCombined::largest, x, dim, index, source);
}

// For each element of `source`, the product of the others that land where it does, and of `start` there. One pass finds
// those before it, and one those after it. Nothing divides, so zeros are safe.
Tensor product_of_others(const Tensor& start, int dim, const Tensor& index, const Tensor& source) {
  const auto pass = [&](const Tensor& table, bool is_backward) {
    const Tensor products = clone(source);
    PutCombined job{elements_along(op, table, {index}, dim), kernels::strided(products, index.shape()),
                    PutCombined::running_product};
    for (kernels::Strided* x : {&job.to.index, &job.values})
      if (is_backward) x->reverse(dim, index.size(dim));
    kernels::launch(Device::cpu, job);
    return products;
  };
  return mul.in_place(pass(start, false), pass(ones_as(start, start.shape()), true));
}

// Along dimension 0, the product of the earlier values that have the same key. Equal keys are neighbours.
Tensor product_of_earlier(const Tensor& keys, const Tensor& values) {
  const int64_t count = keys.size(0);
  const auto delayed = [&](const Tensor& x, int64_t by) {
    const Tensor is_alike = eq(slice(keys, 0, by, count), slice(keys, 0, 0, count - by));
    return cat({ones_as(x, x.shape().with(0, by)), where(is_alike, slice(x, 0, 0, count - by), 1)}, 0);
  };
  Tensor running = delayed(values, 1);
  for (int64_t span = 1; span < count; span *= 2) running = running * delayed(running, span);
  return running;
}

// `product_of_others`, in ops.
Tensor composed_product_of_others(const Tensor& start, int dim, const Tensor& index, const Tensor& source) {
  const Tensor places = transpose(index, 0, dim), order = argsort(places, 0, false);
  const Tensor keys = gather(places, 0, order), values = gather(transpose(source, 0, dim), 0, order);
  const Tensor later = flip(product_of_earlier(flip(keys, {0}), flip(values, {0})), {0});
  const Tensor others = gather(product_of_earlier(keys, values) * later, 0, argsort(order, 0, false));
  return gather(start, dim, index) * transpose(others, 0, dim);
}

Tensor scatter_product(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
const Op scatter_product_op{scatter_product,
                            {"scatter_product(input, dim, index, src)", "`scatter_reduce` by prod.",
                             "each factor's gradient is g times the product of the others",
                             package_only | batch::existing_dims, "input.scatter_reduce(dim, index, src, 'prod')"}};

Tensor scatter_product(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  if (interceptor) return scatter_product_op.intercept(x, dim, index, source);
  const Tensor out = combined(PutCombined::product, x, dim, index, source);
  if (Recording entry{scatter_product_op, {x, index, source}, out, dim}) {
    const int d = wrap_dim(op, dim, x.ndim());
    const Saved places = entry.save(index), factors = entry.save(source);
    if (entry.needs(0)) entry.rule(0, [=](const Tensor& g) { return scatter_product(g, d, places, factors); });
    if (entry.needs(2))
      entry.rule(2, [d, places, factors, x = entry.save(x)](const Tensor& g) {
        const Tensor source = factors, start = g * Tensor(x);
        if (source.numel() == 0) return zeros_as(source, source.shape());
        const bool has_kernel = start.device() == Device::cpu && is_native(start.dtype()) && !rules_must_compose();
        return (has_kernel ? product_of_others : composed_product_of_others)(start, d, places, source);
      });
  }
  return out;
}

}  // namespace
}  // namespace mg
