// Some convolutions are matrix products as they stand. The others need the patches of their input rearranged.
#include "kernels/convolution.h"

#include "kernels/products.h"
#include "kernels/reductions.h"

namespace mg::kernels {
namespace {

// For each image, output[channels, pixels] = weight input[channels, pixels].
bool is_pointwise(const ConvolutionShape& s) {
  constexpr int64_t fewest_pixels = 24;  // below which a product's rows are too short to pay
  const auto keeps = [](const Sliding& axis) { return axis.taps == 1 && axis.stride == 1 && axis.padding == 0; };
  return s.groups == 1 && keeps(s.rows) && keeps(s.columns) && s.rows.in * s.columns.in >= fewest_pixels;
}

// output[batch, channels] = input[batch, everything] weight^T
bool is_fully_connected(const ConvolutionShape& s) {
  const auto covers = [](const Sliding& axis) {
    return axis.taps == axis.in && axis.dilation == 1 && axis.padding == 0;
  };
  return s.groups == 1 && covers(s.rows) && covers(s.columns);
}

}  // namespace

bool run_as_product(const Convolve& kernel) {
  const auto& [s, is_transposed, source, weight, bias, target] = kernel;
  const int64_t pixels = s.rows.in * s.columns.in, in = s.in_channels * s.taps(), out = s.out_channels;
  const int64_t read = is_transposed ? out : in, written = is_transposed ? in : out;
  if (is_pointwise(s)) {
    const Matrices weights = is_transposed ? Matrices{weight, 1, in} : Matrices{weight, in, 1};
    const Matrices images{source, pixels, 1, {read * pixels}}, addend{bias, 1, 0};
    run_on(target.device(), MatrixProduct{{s.batch}, written, pixels, read, weights, images, addend, target});
    return true;
  }
  if (!is_fully_connected(s) || (is_transposed && bias.defined())) return false;
  const Matrices weights = is_transposed ? Matrices{weight, in, 1} : Matrices{weight, 1, in};
  const Matrices rows{source, read, 1}, addend{bias, 0, 1};
  run_on(target.device(), MatrixProduct{{}, s.batch, written, read, rows, weights, addend, target});
  return true;
}

bool run_as_product(const ConvolutionWeightGradient& kernel) {
  const auto& [s, x, g, grad_weight, grad_bias] = kernel;
  const int64_t pixels = s.rows.out * s.columns.out, in = s.in_channels * s.taps(), out = s.out_channels;
  const Device device = x.device();
  if (is_pointwise(s))
    run_on(device, MatrixProduct{{s.batch},
                                 out,
                                 in,
                                 pixels,
                                 {g, pixels, 1, {out * pixels}},
                                 {x, 1, pixels, {in * pixels}},
                                 {},
                                 grad_weight,
                                 true});
  else if (is_fully_connected(s))
    run_on(device, MatrixProduct{{}, out, in, s.batch, {g, 1, out}, {x, in, 1}, {}, grad_weight});
  else
    return false;
  if (grad_bias.defined()) {
    const Tensor by_image = pixels == 1 ? g : empty_as(g, {s.batch, out});
    if (pixels > 1) run_on(device, Reduce{Reduction::sum, {s.batch * out, pixels, 1}, g, by_image});
    run_on(device, Reduce{Reduction::sum, {1, s.batch, out}, by_image, grad_bias});
  }
  return true;
}

}  // namespace mg::kernels
