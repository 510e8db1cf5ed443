// Running products, log-sums and extremes. One linear recurrence, whose transpose is itself run backward, gives the
// derivatives. The kernels are the CPU's, so a tensor on a GPU goes through the host.
#include "kernels/scans.h"

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

Tensor on_host(const Tensor& x) { return elements_of(move_to(x.alias(), Device::cpu)); }

// Each element moved one place along `dim`, with a zero in the first.
Tensor delayed(const Tensor& x, int dim) {
  return cat({zeros_as(x, x.shape().with(dim, 1)), narrow(x, dim, 0, x.size(dim) - 1)}, dim);
}

Tensor linear_scan(const Tensor& factors, const Tensor& terms, int64_t dim, bool is_reversed);
const Op linear_scan_op{
    linear_scan,
    {"linear_scan(factors, terms, dim, reverse)", "y[i] = factors[i] * y[i - 1] + terms[i].",
     "dterms = the same scan of g, the other way; dfactors[i] = dterms[i] * y[i - 1]", package_only | batch::dims}};

Tensor linear_scan(const Tensor& factors, const Tensor& terms, int64_t dim, bool is_reversed) {
  if (interceptor) return linear_scan_op.intercept(factors, terms, dim, is_reversed);
  check_same_float_type("linear_scan", {factors, terms});
  check(factors.shape() == terms.shape() && terms.ndim() && terms.numel(), "linear_scan: cannot scan shapes ",
        factors.shape(), " and ", terms.shape());
  const int d = wrap_dim("linear_scan", dim, terms.ndim());
  Tensor out = empty(terms.shape(), terms.dtype(), Device::cpu);
  launch(Device::cpu,
         kernels::LinearScan{kernels::axis_of(out.shape(), d), is_reversed, on_host(factors), on_host(terms), out});
  out = move_to(out, terms.device());
  if (Recording entry{linear_scan_op, {factors, terms}, out, d, is_reversed})
    entry.joint_rule([=, factors = entry.save(factors), y = entry.save(out)](const Tensors& g, const auto& needed) {
      const Tensor back = linear_scan(factors, g[0], d, !is_reversed);
      if (!needed[0]) return Tensors{Tensor(), back};
      return Tensors{is_reversed ? y * delayed(back, d) : back * delayed(y, d), back};
    });
  return out;
}

// exp(part - whole), for logarithms that may both be infinite.
Tensor share(const Tensor& part, const Tensor& whole) {
  const Tensor gap = part - whole;
  return exp(where(isnan(gap) & eq(part, whole), 0, gap));
}

Tensor logcumsumexp(const Tensor& x, int64_t dim);
const Op logcumsumexp_op{logcumsumexp,
                         {"logcumsumexp(input, dim)", "log(cumsum(exp(input))), without overflow.",
                          "dx[i] = the sum of g[j] * exp(x[i] - y[j]) over j >= i", casts_up | batch::dims}};

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  check(is_floating(x.dtype()), "logcumsumexp: expected a floating-point tensor, but got ", x.dtype());
  if (interceptor) return logcumsumexp_op.intercept(x, dim);
  const int d = wrap_dim("logcumsumexp", dim, x.ndim());
  if (x.numel() < 2) return clone(x);
  Tensor out = empty(x.shape(), x.dtype(), Device::cpu);
  launch(Device::cpu, kernels::LogSumScan{kernels::axis_of(x.shape(), d), on_host(x), out});
  out = move_to(out, x.device());
  if (Recording entry{logcumsumexp_op, {x}, out, d})
    entry.rule(0, [d, x = entry.save(x), saved = entry.save(out)](const Tensor& g) {
      const Tensor y = saved, before = cat({narrow(y, d, 0, 1), narrow(y, d, 0, y.size(d) - 1)}, d);
      return share(x, y) * linear_scan(share(before, y), g, d, true);
    });
  return out;
}

Tensor running_argmax(const Tensor& x, int64_t dim, bool is_max);
const Op running_argmax_op{
    running_argmax,
    {"running_argmax(input, dim, largest)", "Where the largest or smallest element so far is.", "",
     package_only | batch::dims, "(torch.cummax if largest else torch.cummin)(input, dim).indices"}};

Tensor running_argmax(const Tensor& x, int64_t dim, bool is_max) {
  if (interceptor) return running_argmax_op.intercept(x, dim, is_max);
  const int d = wrap_dim(is_max ? "cummax" : "cummin", dim, x.ndim());
  if (x.numel() < 2) return zeros(x.shape(), DType::int64, x.device());
  const Tensor positions = empty(x.shape(), DType::int64, Device::cpu);
  launch(Device::cpu, kernels::ExtremeScan{kernels::axis_of(x.shape(), d), is_max, on_host(x), positions});
  return move_to(positions, x.device());
}

}  // namespace
}  // namespace mg
