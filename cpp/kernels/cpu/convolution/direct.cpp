// Direct convolution, slab by slab. planning/plan.h describes the layout.
#include "kernels/cpu/convolution/plain.h"
#include "kernels/cpu/convolution/slab.h"
#include "kernels/cpu/convolution/winograd.h"
#include "kernels/cpu/partial_sums.h"
#include "kernels/cpu/runtime/partition.h"
#include "kernels/cpu/tile.h"
#include "kernels/settings.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using Pixel = PixelClass::Pixel;
using Tap = PixelClass::Tap;

template <class T>
bool allows_winograd() {
  return std::is_same_v<T, float> && kernels::settings.allows_winograd;
}

// What one chunk computes.
struct Share {
  Share(const ConvolutionShape& shape, const ConvolutionPlan& plan, int64_t chunk)
      : channels(take_part(chunk, plan.parts.channels, plan.target.channels)),
        groups(take_part(chunk, plan.parts.groups, shape.groups)),
        slabs(take_part(chunk, plan.parts.slabs, plan.slabs)) {}

  Part channels, groups, slabs;
};

// ---- The output, and the input's gradient ----

// The windows of weights, one for each pair of a target's and a source's channel in a group.
template <class T>
struct Weights {
  const T* data;
  int64_t target_stride, source_stride;
};

// A few channels of the target, from one block of channels of the source.
template <class T>
struct Step {
  Weights<T> weights;
  const T* source;
  int64_t source_pitch, source_channels;
  T* target;
  int64_t target_pitch;
  const T* bias;  // to start from; null to add to the target
};

// Computes `count` pixels, a multiple of `columns`, in each of `rows` channels.
template <class T, int rows, int columns>
[[gnu::noinline]] void convolve_tiles(const Step<T>& step, std::span<const Tap> taps, const Pixel* pixels,
                                      int64_t count) {
  for (const Pixel* end = pixels + count; pixels != end; pixels += columns) {
    Tile<T, rows, columns> tile;
    const T *weights[rows], *cells[columns];
    unrolled<rows>([&](int i) { weights[i] = step.weights.data + i * step.weights.target_stride; });
    unrolled<columns>([&](int j) { cells[j] = step.source + pixels[j].source; });
    for (int64_t left = taps.empty() ? 0 : step.source_channels; left > 0; --left) {
      for (const Tap& tap : taps)
        tile.add_products([&](int i) { return broadcast(weights[i][tap.weight]); },
                          [&](int j) { return load(cells[j] + tap.source); });
      unrolled<rows>([&](int i) { weights[i] = in_register(weights[i] + step.weights.source_stride); });
      unrolled<columns>([&](int j) { cells[j] = in_register(cells[j] + step.source_pitch); });
    }
    int64_t places[columns];
    unrolled<columns>([&](int j) { places[j] = pixels[j].target; });
    if (const T* bias = step.bias)
      tile.each([&](Vec<T>& sum, int i, int) { sum += broadcast(bias[i]); });
    else
      tile.each_row(step.target, step.target_pitch, [&](Vec<T>& sum, T* row, int j) { sum += load(row + places[j]); });
    tile.each_row(step.target, step.target_pitch, [&](Vec<T>& sum, T* row, int j) { store(row + places[j], sum); });
  }
}

// Wide tiles first, then narrower ones for what is left.
template <class T, int rows, int columns = outer_columns(rows)>
void convolve_pixels(const Step<T>& step, std::span<const Tap> taps, const Pixel* pixels, int64_t count) {
  const int64_t whole = count / columns * columns;
  if (whole > 0) convolve_tiles<T, rows, columns>(step, taps, pixels, whole);
  if constexpr (columns > 1)
    if (whole < count) convolve_pixels<T, rows, (columns + 1) / 2>(step, taps, pixels + whole, count - whole);
}

template <class T>
void convolve_slab(const kernels::Convolve& kernel, const ConvolutionPlan& plan, const Share& share, int64_t slab,
                   const Weights<T>& weights) {
  const ConvolutionShape& shape = kernel.shape;
  const SlabReader<T> reader(shape, plan, plan.source, slab, kernel.source.data<T>());
  const SlabWriter<T> writer(shape, plan, slab, kernel.target.data<T>());
  const int64_t sources = plan.source.channels, targets = plan.target.channels, block = plan.channel_block;

  // With a single block of the source, each tile's channels are finished at once and their room is reused.
  const int64_t kept = block < sources ? share.channels.size() : std::min<int64_t>(targets, outer_rows);
  const Scratch<T> source(block * plan.source.pitch), target(kept * plan.target.pitch + writer.overread);
  Step<T> step{.weights = weights,
               .source = source.data(),
               .source_pitch = plan.source.pitch,
               .target_pitch = plan.target.pitch};
  const T *bias = kernel.bias.data<T>(), no_bias[outer_rows] = {};

  for (int64_t group = share.groups.begin; group < share.groups.end; ++group) {
    const T* own_weights = weights.data + group * sources * targets * shape.taps();
    for (int64_t first = 0; first < sources; first += block) {
      step.source_channels = std::min(block, sources - first);
      reader.read(group * sources + first, step.source_channels, source.data());
      for (int64_t channel = share.channels.begin, height; channel < share.channels.end; channel += height) {
        height = next_tile(share.channels.end - channel, outer_rows);
        step.weights.data = own_weights + channel * weights.target_stride + first * weights.source_stride;
        step.target = target.data() + (block < sources ? (channel - share.channels.begin) * step.target_pitch : 0);
        step.bias = first > 0 ? nullptr : bias ? bias + group * targets + channel : no_bias;
        with_count<outer_rows>(height, [&](auto rows) {
          for (const PixelClass& same : plan.classes)
            convolve_pixels<T, rows>(step, same.taps, same.pixels.data(), same.pixels.size());
        });
        if (first + block >= sources) writer.write(group * targets + channel, height, step.target);
      }
    }
  }
}

// to[group][in][out] = from[group][out][in], for whole windows.
template <class T>
void swap_channels(const ConvolutionShape& shape, const T* from, T* to) {
  const int64_t inputs = shape.in_channels, outputs = shape.out_channels, taps = shape.taps();
  parallel_for(shape.groups * inputs, grain_for(outputs * taps), [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* window = from + (row / inputs * outputs * inputs + row % inputs) * taps;
      for (int64_t out = 0; out < outputs; ++out, window += inputs * taps)
        std::copy_n(window, taps, to + (row * outputs + out) * taps);
    }
  });
}

template <class T>
void convolve(const kernels::Convolve& kernel) {
  const Pass pass = kernel.is_transposed ? Pass::transposed : Pass::forward;
  const ConvolutionPlan* plan = &plan_convolution(kernel.shape, pass, lanes<T>, allows_winograd<T>());
  if (plan->is_winograd) {
    if (winograd_convolve<float>(kernel, *plan)) return;
    plan = &plan_convolution(kernel.shape, pass, lanes<T>, false);
  }

  // The transposed pass walks the weights across their rows. Rows a power of two apart would evict one another from the
  // cache, so weights that are used often are copied first.
  const ConvolutionShape& shape = kernel.shape;
  const int64_t taps = shape.taps(), row = shape.in_channels * taps,
                uses = shape.batch * shape.rows.out * shape.columns.out;
  const bool copies = kernel.is_transposed && row * sizeof(T) % 512 == 0 && uses >= 64 * lanes<T>;
  const Scratch<T> swapped(copies ? shape.weights() : 0);
  Weights<T> weights{kernel.weight.data<T>(), row, taps};
  if (copies) {
    swap_channels(shape, weights.data, swapped.data());
    weights = {swapped.data(), shape.out_channels * taps, taps};
  } else if (kernel.is_transposed) {
    std::swap(weights.target_stride, weights.source_stride);
  }

  parallel_chunks(plan->parts.count(), [&](int64_t chunk) {
    const Share share(shape, *plan, chunk);
    for (int64_t slab = share.slabs.begin; slab < share.slabs.end; ++slab)
      convolve_slab(kernel, *plan, share, slab, weights);
  });
}

// ---- The weight's gradient ----

// Some pixels of a few channels of the output's gradient.
template <class T>
struct Strip {
  const T* cells;
  int64_t pitch;
  std::span<const Pixel> pixels;
  T* grad_weight;  // of the first channel
  int64_t weight_stride;
};

// Adds to `columns` weights of each channel, from `first` on. Weight k multiplies the input at `offsets[k]`.
template <class T, int rows, int columns>
[[gnu::noinline]] void correlate_tile(const Strip<T>& strip, const T* input, const int64_t* offsets, int64_t first) {
  Tile<T, rows, columns> tile;
  const T *gradients[rows], *cells[columns];
  unrolled<rows>([&](int i) { gradients[i] = in_register(strip.cells + i * strip.pitch); });
  unrolled<columns>([&](int j) { cells[j] = in_register(input + offsets[first + j]); });
  for (const Pixel& pixel : strip.pixels)
    tile.add_products([&](int i) { return load(gradients[i] + pixel.target); },
                      [&](int j) { return load(cells[j] + pixel.source); });
  tile.add_totals_to(strip.grad_weight + first, strip.weight_stride);
}

template <class T, int rows>
void correlate_strip(const Strip<T>& strip, const T* input, const int64_t* offsets, int64_t count) {
  constexpr int widest = rows == 1 ? 9 : dot_columns;  // one row needs many columns to hide latency
  int64_t first = 0;
  for (; first + widest <= count; first += widest) correlate_tile<T, rows, widest>(strip, input, offsets, first);
  for (; first < count; first += dot_columns)
    with_count<dot_columns>(count - first,
                            [&](auto columns) { correlate_tile<T, rows, columns>(strip, input, offsets, first); });
}

template <class T>
void correlate_share(const kernels::ConvolutionWeightGradient& kernel, const ConvolutionPlan& plan, const Share& share,
                     T* grad_weight, T* grad_bias) {
  const ConvolutionShape& shape = kernel.shape;
  const auto& [taps, pixels] = plan.classes[0];
  const int64_t inputs = shape.in_channels, block = plan.channel_block, weight_stride = inputs * shape.taps();
  const int64_t height = share.channels.size(), pitch = plan.target.pitch, pixel_count = pixels.size();
  const int64_t strip_length = ceil_div(pixel_count, ceil_div(pixel_count, 384 / dot_rows));  // fits the nearest cache

  const Scratch<T> input(block * plan.source.pitch), gradient(height * pitch);
  const Scratch<int64_t> offsets(block * shape.taps());
  for (int64_t channel = 0, k = 0; channel < block; ++channel)
    for (const Tap& tap : taps) offsets[k++] = channel * plan.source.pitch + tap.source;

  for (int64_t slab = share.slabs.begin; slab < share.slabs.end; ++slab) {
    const SlabReader<T> input_reader(shape, plan, plan.source, slab, kernel.input.data<T>());
    const SlabReader<T> gradient_reader(shape, plan, plan.target, slab, kernel.grad_output.data<T>());
    for (int64_t group = share.groups.begin; group < share.groups.end; ++group) {
      const int64_t top = group * shape.out_channels + share.channels.begin;
      if (slab == share.slabs.begin) {
        std::fill_n(grad_weight + top * weight_stride, height * weight_stride, T{});
        if (grad_bias) std::fill_n(grad_bias + top, height, T{});
      }
      gradient_reader.read(top, height, gradient.data());
      for (int64_t i = 0; grad_bias && i < height; ++i)
        grad_bias[top + i] += sum_cells(&gradient[i * pitch], pixel_count);

      for (int64_t first = 0; first < inputs; first += block) {
        const int64_t count = std::min(block, inputs - first);
        input_reader.read(group * inputs + first, count, input.data());
        for (int64_t p = 0; p < pixel_count; p += strip_length) {
          for (int64_t i = 0, tile_height; i < height; i += tile_height) {
            tile_height = next_tile(height - i, dot_rows);
            const Strip<T> strip{&gradient[i * pitch],
                                 pitch,
                                 {&pixels[p], size_t(std::min(strip_length, pixel_count - p))},
                                 grad_weight + (top + i) * weight_stride + first * shape.taps(),
                                 weight_stride};
            with_count<dot_rows>(tile_height, [&](auto rows) {
              correlate_strip<T, rows>(strip, input.data(), offsets.data(), count * shape.taps());
            });
          }
        }
      }
    }
  }
}

template <class T>
void correlate(const kernels::ConvolutionWeightGradient& kernel) {
  const ConvolutionShape& shape = kernel.shape;
  const ConvolutionPlan* plan = &plan_convolution(shape, Pass::weight_gradient, lanes<T>, allows_winograd<T>());
  if (plan->is_winograd) {
    if (winograd_weight_gradient<float>(kernel, *plan)) return;
    plan = &plan_convolution(shape, Pass::weight_gradient, lanes<T>, false);
  }
  const PartialSums<T> weights(kernel.grad_weight, plan->parts.slabs), biases(kernel.grad_bias, plan->parts.slabs);
  parallel_chunks(plan->parts.count(), [&](int64_t chunk) {
    const Share share(shape, *plan, chunk);
    correlate_share(kernel, *plan, share, weights[share.slabs.index], biases[share.slabs.index]);
  });
  weights.finish(), biases.finish();
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const Convolve& kernel) {
  with_float_type(kernel.target.dtype(), [&]<class T>(T) {
    if (cpu::convolves_plainly) return cpu::convolve_plainly<T>(kernel);
    if (!run_as_product(kernel)) cpu::convolve<T>(kernel);
  });
}

template <>
void mg::kernels::run<mg::cpu::target>(const ConvolutionWeightGradient& kernel) {
  with_float_type(kernel.input.dtype(), [&]<class T>(T) {
    if (cpu::convolves_plainly) return cpu::correlate_plainly<T>(kernel);
    if (!run_as_product(kernel)) cpu::correlate<T>(kernel);
  });
}
