// Chooses how to convolve. Wide layers, and shapes that the direct kernels cannot count, unfold their source into a
// matrix for cuBLAS, a bounded number of pixels at a time.
#include "kernels/cuda/convolution.cuh"

#include "kernels/cuda/products.cuh"
#include "kernels/settings.h"

namespace mg::cuda {
namespace {

using kernels::ConvolutionShape, kernels::Sliding;

constexpr int64_t most_unfolded_bytes = 128 << 20;

bool suits_direct(const ConvolutionShape& s, bool is_transposed) {
  const auto reach = [](const Sliding& axis) { return double(axis.in + 2 * axis.padding + axis.span() + axis.stride); };
  const auto has_phases = [](const Sliding& axis) { return axis.stride == 1 || axis.dilation == 1; };
  const double planes = double(s.batch) * s.groups * std::max(s.in_channels, s.out_channels);
  if (planes * reach(s.rows) * reach(s.columns) >= 0x1p30 || s.weights() >= 1 << 30 ||
      s.rows.taps + s.columns.taps > most_direct_taps ||
      (is_transposed && !(has_phases(s.rows) && has_phases(s.columns))))
    return false;
  const bool is_fully_connected = s.groups == 1 && s.rows.out * s.columns.out == 1;
  const double multiplications = double(s.weights()) * s.batch * s.rows.out * s.columns.out;
  const bool is_wide = std::min(s.in_channels, s.out_channels) >= (kernels::settings.allows_tf32 ? 64 : 128);
  return !is_fully_connected && !(is_wide && multiplications >= 0x1p28);
}

// A run of the target's pixels, counted across the batch, as the columns of matrices.
struct Pixels {
  Pixels(const ConvolutionShape& shape, bool is_transposed)
      : shape(shape), sides(shape, is_transposed), is_transposed(is_transposed) {}

  int64_t total() const { return shape.batch * height.size * width.size; }
  int64_t depth() const { return sides.from.channels * shape.taps(); }

  // As many as fit in the working memory.
  int64_t run_length(int64_t item_bytes) const {
    const int64_t most = most_unfolded_bytes / item_bytes / shape.groups / (depth() + sides.to.channels);
    return std::min(most >= warp_size ? most / warp_size * warp_size : std::max<int64_t>(most, 1), total());
  }

  // The position of the source that `tap` connects to position `i` of the target, or -1.
  __device__ int64_t connected(const Sliding& axis, int64_t i, int64_t tap) const {
    int64_t other = is_transposed ? i - axis.position(0, tap) : axis.position(i, tap);
    if (other < 0 || (is_transposed && axis.stride > 1 && pop_digit(other, axis.stride) != 0)) return -1;
    return other < (is_transposed ? axis.out : axis.in) ? other : -1;
  }

  // Where a pixel of a channel, counted across the groups, is in the target.
  __device__ int64_t place(int64_t channel, int64_t pixel) const {
    const int64_t within = pop_digit(pixel, area);
    return (pixel * shape.groups * sides.to.channels + channel) * area.size + within;
  }

  ConvolutionShape shape;
  Sides sides;
  bool is_transposed;
  Radix height = sides.to.rows, width = sides.to.columns, area = sides.to.rows * sides.to.columns;
};

// patches[groups, source channels, taps, count]
template <class T>
void unfold(const Pixels& pixels, int64_t first, const Radix& count, const T* source, T* patches) {
  const int64_t channels = pixels.shape.groups * pixels.sides.from.channels;
  for_each(channels * count.size, [=] __device__(int64_t channel) {
    const int64_t column = pop_digit(channel, count);
    int64_t image = first + column;
    const int64_t x = pop_digit(image, pixels.width), y = pop_digit(image, pixels.height);
    const Sliding &rows = pixels.shape.rows, &columns = pixels.shape.columns;
    const T* plane = source + (image * channels + channel) * pixels.sides.from.rows * pixels.sides.from.columns;
    T* next = patches + channel * rows.taps * columns.taps * count.size + column;
    for (int64_t i = 0; i < rows.taps; ++i) {
      const int64_t down = pixels.connected(rows, y, i);
      for (int64_t j = 0; j < columns.taps; ++j, next += count.size) {
        const int64_t across = pixels.connected(columns, x, j);
        *next = down < 0 || across < 0 ? T{} : plane[down * pixels.sides.from.columns + across];
      }
    }
  });
}

template <class T>
void convolve_unfolded(const kernels::Convolve& job) {
  const Pixels pixels(job.shape, job.is_transposed);
  const int64_t groups = job.shape.groups, channels = pixels.sides.to.channels, depth = pixels.depth();
  const int64_t length = pixels.run_length(sizeof(T));
  const Buffer<T> patches(groups * depth * length), swapped(job.is_transposed ? job.shape.weights() : 0);
  const Buffer<SumOf<T>> results(groups * channels * length);
  const T *given = data<T>(job.weight), *bias = data<T>(job.bias);
  const SumOf<T>* products = results.data();
  T *target = data<T>(job.target), *weight = job.is_transposed ? swapped.data() : data<T>(job.weight);
  if (job.is_transposed) {
    const Radix taps = job.shape.taps(), outs = job.shape.out_channels, ins = job.shape.in_channels;
    for_each(job.shape.weights(), [=] __device__(int64_t i) {
      int64_t group = i;
      const int64_t tap = pop_digit(group, taps), out = pop_digit(group, outs), in = pop_digit(group, ins);
      weight[i] = given[((group * outs.size + out) * ins.size + in) * taps.size + tap];
    });
  }
  for (int64_t first = 0; first < pixels.total(); first += length) {
    const Radix count = std::min(length, pixels.total() - first);
    unfold(pixels, first, count, data<T>(job.source), patches.data());
    multiply_with_cublas<T>({{groups},
                             channels,
                             count.size,
                             depth,
                             {at(weight), depth, 1, {channels * depth}},
                             {at(patches.data()), count.size, 1, {depth * count.size}}},
                            results.data(), false);
    for_each(groups * channels * count.size, [=] __device__(int64_t i) {
      int64_t channel = i;
      const int64_t pixel = first + pop_digit(channel, count);
      target[pixels.place(channel, pixel)] = T(products[i] + (bias ? SumOf<T>(bias[channel]) : 0));
    });
  }
}

template <class T>
void correlate_unfolded(const kernels::ConvolutionWeightGradient& job) {
  const Pixels pixels(job.shape, false);
  const int64_t groups = job.shape.groups, channels = job.shape.out_channels, depth = pixels.depth();
  const int64_t length = job.grad_weight.defined() ? pixels.run_length(sizeof(T)) : 0;
  const Buffer<T> patches(groups * depth * length), gathered(groups * channels * length);
  const T* grad = data<T>(job.grad_output);
  T *slopes = gathered.data(), *grad_weight = data<T>(job.grad_weight), *grad_bias = data<T>(job.grad_bias);
  // The runs add up before a 16-bit gradient is rounded.
  const int64_t rounded = grad_weight && !std::is_same_v<T, SumOf<T>> ? job.shape.weights() : 0;
  const Buffer<SumOf<T>> wide(rounded);
  SumOf<T>* sums = rounded ? wide.data() : reinterpret_cast<SumOf<T>*>(grad_weight);
  for (int64_t first = 0; length > 0 && first < pixels.total(); first += length) {
    const Radix count = std::min(length, pixels.total() - first);
    unfold(pixels, first, count, data<T>(job.input), patches.data());
    for_each(groups * channels * count.size, [=] __device__(int64_t i) {
      int64_t channel = i;
      const int64_t pixel = first + pop_digit(channel, count);
      slopes[i] = grad[pixels.place(channel, pixel)];
    });
    multiply_with_cublas<T>({{groups},
                             channels,
                             depth,
                             count.size,
                             {at(slopes), count.size, 1, {channels * count.size}},
                             {at(patches.data()), 1, count.size, {depth * count.size}}},
                            sums, first > 0);
  }
  for_each(rounded, [=] __device__(int64_t i) { grad_weight[i] = T(sums[i]); });
  if (!grad_bias) return;
  sum_each<SumOf<T>>(
      groups * channels, pixels.total(), Neighbours::in_one_item,
      [=] __device__(int64_t channel, int64_t pixel) { return SumOf<T>(grad[pixels.place(channel, pixel)]); },
      [=] __device__(int64_t channel, SumOf<T> total) { grad_bias[channel] = T(total); });
}

void convolve(const kernels::Convolve& job) {
  if (job.target.dtype() == DType::float16) return convolve_unfolded<Half>(job);
  if (job.target.dtype() == DType::bfloat16) return convolve_unfolded<BFloat16>(job);
  if (suits_direct(job.shape, job.is_transposed)) return convolve_directly(job);
  if (!run_as_product(job)) MG_FOR_FLOAT_TYPE(job.target.dtype(), convolve_unfolded)(job);
}

void weight_gradient(const kernels::ConvolutionWeightGradient& job) {
  if (job.grad_output.dtype() == DType::float16) return correlate_unfolded<Half>(job);
  if (job.grad_output.dtype() == DType::bfloat16) return correlate_unfolded<BFloat16>(job);
  if (suits_direct(job.shape, false)) return correlate_directly(job);
  if (!run_as_product(job)) MG_FOR_FLOAT_TYPE(job.grad_output.dtype(), correlate_unfolded)(job);
}

const Provide provided(convolve, weight_gradient);

}  // namespace
}  // namespace mg::cuda
