#include "autograd/gradient_ops.h"

#include "autograd/recording.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/reductions.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace mg {
namespace {

// Whether `x` is the only way to reach a whole block of our own memory.
bool is_sole_owner(const Tensor& x) {
  return x.impl().use_count() == 1 && x.impl()->storage.use_count() == 1 && !x.impl()->python_object &&
         !x.storage().lender && x.is_contiguous() && x.bytes() == x.storage().bytes && !requires_grad(x);
}

// `sum_to`. A bias's gradient, the sum of a matrix's rows, needs none of a reduction's planning.
Tensor unbroadcast(const Tensor& g, const Shape& shape) {
  const bool sums_rows = g.ndim() == 2 && shape.size() == 1 && g.size(1) == shape[0] && g.numel() > 0;
  if (!sums_rows || !g.is_contiguous() || g.dtype() != DType::float32 || interceptor || grad_enabled)
    return sum_to(g, shape);
  Tensor total = empty_as(g, shape);
  kernels::launch(g.device(), kernels::Reduce{kernels::Reduction::sum, {1, g.size(0), g.size(1)}, g, total});
  return total;
}

}  // namespace

bool is_spare(const Tensor& gradient) { return !rules_must_compose() && is_sole_owner(gradient); }

Tensor unit_gradient(const Signature& signature) {
  check(!is_complex(signature.dtype), "grad can be implicitly created only for real scalar outputs, but got ",
        signature.dtype);
  return full(signature.shape, 1, signature.dtype, signature.device);
}

Tensor fit_gradient(Tensor gradient, const Signature& signature) {
  if (gradient.shape() != signature.shape) gradient = unbroadcast(gradient, signature.shape);
  if (gradient.dtype() != signature.dtype) gradient = to(gradient, signature.dtype);
  if (gradient.device() != signature.device) gradient = move_to(gradient, signature.device);
  return gradient;
}

void add_gradient(Tensor& total, Tensor gradient) {
  if (!total.defined()) {
    total = std::move(gradient);
  } else if (is_spare(total)) {
    add.in_place(total, gradient);
  } else {
    total = total + gradient;
  }
}

void accumulate_into_grad(const Tensor& x, const Tensor& gradient) {
  const cpu::KeepLock alone;  // a pass on another thread may be adding to the same `.grad`
  const Tensor total = grad_of(x);
  if (total.defined()) {
    set_grad(x, grad_enabled ? total + gradient : add.in_place(total, gradient));
  } else if (is_sole_owner(gradient) && !entry_of(x)) {  // only at a leaf does the gradient go no further
    set_grad(x, gradient);
  } else {
    set_grad(x, gradient.is_contiguous() ? clone(gradient) : contiguous(gradient));
  }
}

}  // namespace mg
