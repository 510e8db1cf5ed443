// Direct convolution. Each thread works on a few channels at once, so that one read of a pixel serves all of them.
#include "kernels/convolution.h"

#include "kernels/cuda/threads.cuh"

namespace mg::cuda {
namespace {

using kernels::ConvolutionShape, kernels::Sliding;

constexpr int channels_at_once = 4;

// The position that tap `tap` connects to position `i`, or -1. Forward it is in the input; transposed, in the output.
template <bool is_transposed>
__device__ int64_t connected(const Sliding& axis, int64_t i, int64_t tap) {
  int64_t other = is_transposed ? i - axis.position(0, tap) : axis.position(i, tap);
  if (other < 0 || (is_transposed && axis.stride > 1 && pop_digit(other, axis.stride) != 0)) return -1;
  return other < (is_transposed ? axis.out : axis.in) ? other : -1;
}

// One side of a convolution: its size, and how the weight steps along its channels.
struct Side {
  int64_t channels, rows, columns, weight_step;
};

template <class T, bool is_transposed>
void convolve_as(const kernels::Convolve& job) {
  const ConvolutionShape shape = job.shape;
  const Side input{shape.in_channels, shape.rows.in, shape.columns.in, shape.taps()};
  const Side output{shape.out_channels, shape.rows.out, shape.columns.out, shape.in_channels * shape.taps()};
  const Side from = is_transposed ? output : input, to = is_transposed ? input : output;
  const int64_t bundles = ceil_div(to.channels, channels_at_once), group_weights = shape.weights() / shape.groups;
  const T *source = data<T>(job.source), *weight = data<T>(job.weight), *bias = data<T>(job.bias);
  T* target = data<T>(job.target);

  for_each(shape.batch * shape.groups * bundles * to.rows * to.columns, [=] __device__(int64_t image_group) {
    const int64_t x = pop_digit(image_group, to.columns), y = pop_digit(image_group, to.rows);
    const int64_t first = pop_digit(image_group, bundles) * channels_at_once, group = image_group % shape.groups;
    const int64_t count = to.channels - first, plane = from.rows * from.columns;
    T totals[channels_at_once] = {};
    for (int64_t i = 0; i < shape.rows.taps; ++i) {
      const int64_t row = connected<is_transposed>(shape.rows, y, i);
      for (int64_t j = 0; j < shape.columns.taps && row >= 0; ++j) {
        const int64_t column = connected<is_transposed>(shape.columns, x, j);
        if (column < 0) continue;
        const T* pixel = source + image_group * from.channels * plane + row * from.columns + column;
        const T* taps = weight + group * group_weights + first * to.weight_step + i * shape.columns.taps + j;
        for (int64_t channel = 0; channel < from.channels; ++channel, pixel += plane, taps += from.weight_step)
          for (int c = 0; c < channels_at_once; ++c)
            if (c < count) totals[c] += *pixel * taps[c * to.weight_step];
      }
    }
    for (int c = 0; c < channels_at_once; ++c)
      if (c < count)
        target[((image_group * to.channels + first + c) * to.rows + y) * to.columns + x] =
            totals[c] + (bias ? bias[group * to.channels + first + c] : 0);
  });
}

// One sum over the batch and the output's pixels for each weight. The bias counts as one more tap, whose input is 1.
template <class T>
void weight_gradient_as(const kernels::ConvolutionWeightGradient& job) {
  using Totals = Sums<T, channels_at_once>;
  const ConvolutionShape shape = job.shape;
  const T *input = data<T>(job.input), *grad = data<T>(job.grad_output);
  T *grad_weight = data<T>(job.grad_weight), *grad_bias = data<T>(job.grad_bias);
  const int64_t weights = grad_weight ? shape.in_channels * shape.taps() : 0, slots = weights + (grad_bias != nullptr);
  const int64_t bundles = ceil_div(shape.out_channels, channels_at_once), plane = shape.rows.out * shape.columns.out;

  const auto product = [=] __device__(int64_t group, int64_t image) {
    int64_t slot = pop_digit(group, slots);
    const int64_t first = pop_digit(group, bundles) * channels_at_once;
    const int64_t x = pop_digit(image, shape.columns.out), y = pop_digit(image, shape.rows.out);
    const int64_t image_group = image * shape.groups + group;
    Totals terms{};
    T pixel = 1;
    if (slot < weights) {
      const int64_t column = connected<false>(shape.columns, x, pop_digit(slot, shape.columns.taps));
      const int64_t row = connected<false>(shape.rows, y, pop_digit(slot, shape.rows.taps));
      if (row < 0 || column < 0) return terms;
      pixel = input[((image_group * shape.in_channels + slot) * shape.rows.in + row) * shape.columns.in + column];
    }
    const T* slopes = grad + (image_group * shape.out_channels + first) * plane + y * shape.columns.out + x;
    for (int c = 0; c < channels_at_once; ++c)
      if (first + c < shape.out_channels) terms.values[c] = pixel * slopes[c * plane];
    return terms;
  };
  const auto store = [=] __device__(int64_t group, Totals totals) {
    const int64_t slot = pop_digit(group, slots), first = pop_digit(group, bundles) * channels_at_once;
    for (int c = 0; c < channels_at_once && first + c < shape.out_channels; ++c) {
      const int64_t channel = group * shape.out_channels + first + c;
      (slot < weights ? grad_weight[channel * weights + slot] : grad_bias[channel]) = totals.values[c];
    }
  };
  sum_each<Totals>(shape.groups * bundles * slots, shape.batch * plane, Neighbours::in_one_item, product, store);
}

void convolve(const kernels::Convolve& job) {
  if (run_as_product(job)) return;
  with_float_type(job.target.dtype(),
                  [&]<class T>(T) { job.is_transposed ? convolve_as<T, true>(job) : convolve_as<T, false>(job); });
}

void weight_gradient(const kernels::ConvolutionWeightGradient& job) {
  if (run_as_product(job)) return;
  MG_FOR_FLOAT_TYPE(job.grad_output.dtype(), weight_gradient_as)(job);
}

const Provide provided(convolve, weight_gradient);

}  // namespace
}  // namespace mg::cuda
