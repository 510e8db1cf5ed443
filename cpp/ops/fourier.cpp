// Fourier transforms along one dimension, for minigrad/fft to call.
//
// Each is linear, so its rule is its adjoint: the transform in the other direction, with the same scale.
#include "kernels/fourier.h"

#include "autograd/recording.h"
#include "ops/copies.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

Tensor fourier(const Tensor& z, int64_t dim, double scale, bool is_inverse);
Tensor fourier_of_real(const Tensor& x, int64_t dim, double scale, bool counts_mirrors);
Tensor fourier_to_real(const Tensor& z, int64_t dim, double scale, bool counts_mirrors, int64_t n);

constexpr unsigned traits = is_linear | package_only | batch::existing_dims;

const Op fourier_op{fourier,
                    {"fourier(input, dim, scale, inverse)", "The sums of a Fourier transform, times `scale`.",
                     "dx = the transform of g in the other direction", traits,
                     "scale * (torch.fft.ifft(input, None, dim, 'forward') if inverse else "
                     "torch.fft.fft(input, None, dim))"}};

const Op fourier_of_real_op{
    fourier_of_real,
    {"fourier_of_real(input, dim, scale, mirrors)",
     "Half of `fourier` of a real signal. With `mirrors`, a frequency counts twice if the other half mirrors it.",
     "dx = fourier_to_real(g)", traits,
     "scale * (torch.fft.rfft(input.movedim(dim, -1)) * (1 + mirrors * (torch.arange(0, input.size(dim) + 1, 2) % "
     "input.size(dim) > 0))).movedim(-1, dim)"}};

const Op fourier_to_real_op{
    fourier_to_real,
    {"fourier_to_real(input, dim, scale, mirrors, n)", "The adjoint of `fourier_of_real`, for a signal of `n` points.",
     "dx = fourier_of_real(g)", traits,
     "scale * torch.fft.irfft(input.movedim(dim, -1) / (1 + (not mirrors) * (torch.arange(0, n + 1, 2) % n > 0)), n, "
     "-1, 'forward').movedim(-1, dim)"}};

// The kernel takes columns where they lie, unless they are too few to fill a vector or too long for the cache.
constexpr int64_t fewest_columns = 4, longest_column = 8192;

// Fills in the rest of `job`, and runs it. The kernel is the CPU's, so a tensor on a GPU goes through the host.
Tensor transformed(const Tensor& x, int d, kernels::Fourier job) {
  const bool takes_real = job.is_real && !job.is_inverse, gives_real = job.is_real && job.is_inverse;
  const DType real = real_type(x.dtype());
  check((real == DType::float32 || real == DType::float64) && takes_real != is_complex(x.dtype()), "fft: expected ",
        takes_real ? "real" : "complex", " numbers of 32- or 64-bit floats, but got ", x.dtype());
  check(x.ndim() > 0 && job.n > 0 && x.size(d) == (gives_real ? job.n / 2 + 1 : job.n), "fft: cannot transform ", job.n,
        " points along dimension ", d, " of shape ", x.shape());

  const bool needs_rows = job.is_real || x.shape().product(d + 1) < fewest_columns || job.n > longest_column;
  const int axis = needs_rows ? x.ndim() - 1 : d;
  const auto exchanged = [&](const Tensor& y) {
    Layout layout = y.layout();
    std::swap(layout.shape[d], layout.shape[axis]);
    std::swap(layout.strides[d], layout.strides[axis]);
    return y.alias(layout);
  };
  job.in = elements_of(move_to(exchanged(x), Device::cpu));
  const Shape shape = job.in.shape().with(axis, takes_real ? job.n / 2 + 1 : job.n);
  job.out = empty(shape, gives_real ? real : complex_type(real), Device::cpu);
  job.outer = shape.product(0, axis);
  job.inner = shape.product(axis + 1);
  if (job.out.numel()) launch(Device::cpu, job);
  return move_to(axis == d ? job.out : exchanged(job.out), x.device());
}

Tensor fourier(const Tensor& z, int64_t dim, double scale, bool is_inverse) {
  if (interceptor) return fourier_op.intercept(z, dim, scale, is_inverse);
  const int d = wrap_dim("fft", dim, z.ndim());
  const Tensor out = transformed(z, d, {.n = z.size(d), .is_inverse = is_inverse, .scale = scale});
  if (Recording entry{fourier_op, z, out, dim, scale, is_inverse})
    entry.rule(0, [=](const Tensor& g) { return fourier(g, dim, scale, !is_inverse); });
  return out;
}

Tensor fourier_of_real(const Tensor& x, int64_t dim, double scale, bool counts_mirrors) {
  if (interceptor) return fourier_of_real_op.intercept(x, dim, scale, counts_mirrors);
  const int d = wrap_dim("rfft", dim, x.ndim());
  const int64_t n = x.size(d);
  const Tensor out = transformed(x, d, {.n = n, .is_real = true, .counts_mirrors = counts_mirrors, .scale = scale});
  if (Recording entry{fourier_of_real_op, x, out, dim, scale, counts_mirrors})
    entry.rule(0, [=](const Tensor& g) { return fourier_to_real(g, dim, scale, counts_mirrors, n); });
  return out;
}

Tensor fourier_to_real(const Tensor& z, int64_t dim, double scale, bool counts_mirrors, int64_t n) {
  if (interceptor) return fourier_to_real_op.intercept(z, dim, scale, counts_mirrors, n);
  const Tensor out =
      transformed(z, wrap_dim("irfft", dim, z.ndim()),
                  {.n = n, .is_inverse = true, .is_real = true, .counts_mirrors = counts_mirrors, .scale = scale});
  if (Recording entry{fourier_to_real_op, z, out, dim, scale, counts_mirrors, n})
    entry.rule(0, [=](const Tensor& g) { return fourier_of_real(g, dim, scale, counts_mirrors); });
  return out;
}

}  // namespace
}  // namespace mg
