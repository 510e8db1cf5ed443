// Convolving is multiplying polynomials, and a product of polynomials follows from its values at a few points. With six
// points along each axis, a 4x4 tile of results takes 36 multiplications for each pair of channels, and not 144:
//
//   tile = A^T [(G weight G^T) * (B^T source B)] A
//
// Summed over channels, each of the 36 points is one matrix product. The weight's gradient applies the same three
// matrices the other way round.
#include "kernels/cpu/convolution/winograd.h"

#include <array>
#include <atomic>

#include "kernels/cpu/convolution/slab.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/partial_sums.h"
#include "kernels/cpu/runtime/partition.h"
#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

constexpr int side = winograd_tile + 2, points = side * side;

// The matrices along one axis, for the points 0, a, -a, b, -b and infinity. These points lose several times less to
// rounding than the usual 1 and 2 do.
template <class T>
struct Transforms {
  template <int count>
  using Line = std::array<Vec<T>, count>;

  static constexpr T a = 0.6875, b = 1.5, a2 = a * a, b2 = b * b;
  static constexpr T at_0 = 1 / (a2 * b2), at_a = 1 / (2 * a2 * (a2 - b2)), at_b = 1 / (2 * b2 * (b2 - a2));

  // B^T
  MG_INLINE static Line<6> from_source(const Line<6>& x) {
    const Vec<T> even_a = x[4] - b2 * x[2], odd_a = x[3] - b2 * x[1];
    const Vec<T> even_b = x[4] - a2 * x[2], odd_b = x[3] - a2 * x[1];
    return {even_a + a2 * (b2 * x[0] - x[2]),
            even_a + a * odd_a,
            even_a - a * odd_a,
            even_b + b * odd_b,
            even_b - b * odd_b,
            (x[5] - b2 * x[3]) - a2 * odd_a};
  }

  // G
  MG_INLINE static Line<6> from_weight(const Line<3>& w) {
    const Vec<T> even_a = at_a * (w[0] + a2 * w[2]), even_b = at_b * (w[0] + b2 * w[2]);
    return {at_0 * w[0],
            even_a + at_a * a * w[1],
            even_a - at_a * a * w[1],
            even_b + at_b * b * w[1],
            even_b - at_b * b * w[1],
            w[2]};
  }

  // G^T
  MG_INLINE static Line<3> to_weight(const Line<6>& v) {
    const Vec<T> even_a = at_a * (v[1] + v[2]), even_b = at_b * (v[3] + v[4]);
    return {at_0 * v[0] + even_a + even_b, at_a * a * (v[1] - v[2]) + at_b * b * (v[3] - v[4]),
            v[5] + a2 * even_a + b2 * even_b};
  }

  // A
  MG_INLINE static Line<6> from_target(const Line<4>& y) {
    const Vec<T> even_a = y[0] + a2 * y[2], odd_a = y[1] + a2 * y[3];
    const Vec<T> even_b = y[0] + b2 * y[2], odd_b = y[1] + b2 * y[3];
    return {y[0], even_a + a * odd_a, even_a - a * odd_a, even_b + b * odd_b, even_b - b * odd_b, y[3]};
  }

  // A^T
  MG_INLINE static Line<4> to_target(const Line<6>& v) {
    const Vec<T> even_a = v[1] + v[2], odd_a = v[1] - v[2], even_b = v[3] + v[4], odd_b = v[3] - v[4];
    return {v[0] + even_a + even_b, a * odd_a + b * odd_b, a2 * even_a + b2 * even_b,
            v[5] + a * a2 * odd_a + b * b2 * odd_b};
  }
};

// Applies `transform` down the columns and then along the rows of a square of vectors, which `get(i, j)` reads.
template <class T, int in, int out, auto transform>
MG_INLINE void transform_square(auto get, auto put) {
  std::array<Vec<T>, in> halfway[out];
#pragma GCC unroll 6
  for (int j = 0; j < in; ++j) {
    std::array<Vec<T>, in> column;
    unrolled<in>([&](int i) { column[i] = get(i, j); });
    const auto result = transform(column);
    unrolled<out>([&](int i) { halfway[i][j] = result[i]; });
  }
#pragma GCC unroll 6
  for (int i = 0; i < out; ++i) {
    const auto result = transform(halfway[i]);
    unrolled<out>([&](int j) { put(i, j, result[j]); });
  }
}

// From one point's matrix of `size` elements to the next: an odd number of cache lines, which spreads them over sets.
template <class T>
int64_t point_pitch(int64_t size) {
  return round_up(size, 128 / sizeof(T)) + 64 / sizeof(T);
}

// Calls `body(cell, index)` with the offset of each tile's first cell in `layout`, and its offset in a row of tiles.
template <class T>
MG_INLINE void each_tile(const ConvolutionPlan& plan, const PatchLayout& layout, auto body) {
  const int64_t height = plan.target.rows.cells(), width = plan.target.columns.cells(), row = layout.columns.cells();
  for (int64_t y = 0, index = 0; y < height; y += winograd_tile)
    for (int64_t x = 0; x < width; x += winograd_tile, index += lanes<T>) body((y * row + x) * lanes<T>, index);
}

// How many tiles a slab has, counting each lane's.
template <class T>
int64_t tile_count(const ConvolutionPlan& plan) {
  return plan.target.rows.cells() * plan.target.columns.cells() / (winograd_tile * winograd_tile) * lanes<T>;
}

// Takes one channel of a slab to the points.
template <class T, int in, auto transform>
void to_points(const ConvolutionPlan& plan, const PatchLayout& layout, const T* cells, T* values, int64_t pitch) {
  const int64_t row = layout.columns.cells() * lanes<T>;
  each_tile<T>(plan, layout, [&](int64_t cell, int64_t index) {
    T* to = values + index;
    transform_square<T, in, side, transform>(
        [&](int i, int j) { return load(cells + cell + i * row + j * lanes<T>); },
        [&](int, int, Vec<T> value) { store(to, value), to = in_register(to + pitch); });
  });
}

// Takes each channel of the source to the points: values[point][channel][tile].
template <class T>
void source_to_points(const ConvolutionShape& shape, const ConvolutionPlan& plan, int64_t slab, const T* tensor,
                      T* values, int64_t pitch) {
  const SlabReader<T> reader(shape, plan, plan.source, slab, tensor);
  const Scratch<T> cells(plan.source.pitch);
  for (int64_t channel = 0; channel < plan.source.channels; ++channel) {
    reader.read(channel, 1, cells.data());
    to_points<T, side, Transforms<T>::from_source>(plan, plan.source, cells.data(),
                                                   values + channel * tile_count<T>(plan), pitch);
  }
}

// Sets values[point][pair] for some pairs of channels. The input's gradient uses each window rotated by half a turn.
template <class T>
void weights_to_points(const T* weights, int64_t begin, int64_t end, bool is_rotated, T* values, int64_t pitch) {
  T taps[9][lanes<T>] = {};
  for (int64_t pair = begin; pair < end; pair += lanes<T>) {
    copy_transposed(std::min<int64_t>(lanes<T>, end - pair), 9, weights + pair * 9, 9, taps[0], lanes<T>);
    transform_square<T, 3, side, Transforms<T>::from_weight>(
        [&](int i, int j) { return load(taps[is_rotated ? 8 - (i * 3 + j) : i * 3 + j]); },
        [&](int i, int j, Vec<T> value) { store(values + (i * side + j) * pitch + pair, value); });
  }
}

// Sets one channel of a slab from the points. Returns whether its values are finite.
template <class T>
bool points_to_target(const ConvolutionPlan& plan, const T* values, int64_t pitch, T bias, T* cells) {
  const int64_t row = plan.target.columns.cells() * lanes<T>;
  Vec<T> witness{};  // every point reaches a corner of its tile
  each_tile<T>(plan, plan.target, [&](int64_t cell, int64_t index) {
    const T* from = values + index;
    // The square is read transposed, in the order of memory, and so is written transposed.
    transform_square<T, side, winograd_tile, Transforms<T>::to_target>(
        [&](int, int) { return load(std::exchange(from, in_register(from + pitch))); },
        [&](int j, int i, Vec<T> value) {
          if (i % 3 == 0 && j % 3 == 0) witness += value * T{};
          store(cells + cell + i * row + j * lanes<T>, value + bias);
        });
  });
  return !any_lane(witness != witness);
}

// Returns whether the gradients are finite.
template <class T>
bool points_to_weights(const T* values, int64_t pitch, int64_t pairs, T* weights) {
  T taps[std::max(9, lanes<T>)][lanes<T>];  // nine rows are used, but GCC checks the bounds for a whole square
  Vec<T> witness{};
  for (int64_t pair = 0; pair < pairs; pair += lanes<T>) {
    const int64_t count = std::min<int64_t>(lanes<T>, pairs - pair);
    transform_square<T, side, 3, Transforms<T>::to_weight>(
        [&](int i, int j) { return load_partial(values + (i * side + j) * pitch + pair, count); },
        [&](int i, int j, Vec<T> value) { store(taps[i * 3 + j], value), witness += value * T{}; });
    copy_transposed(9, count, taps[0], lanes<T>, weights + pair * 9, 9);
  }
  return !any_lane(witness != witness);
}

}  // namespace

template <class T>
bool winograd_convolve(const kernels::Convolve& kernel, const ConvolutionPlan& plan) {
  const ConvolutionShape& shape = kernel.shape;
  const int64_t sources = plan.source.channels, targets = plan.target.channels, tiles = tile_count<T>(plan);
  const int64_t weight_pitch = point_pitch<T>(sources * targets),
                pitch = point_pitch<T>(std::max(sources, targets) * tiles);
  const Scratch<T> weights(points * weight_pitch);
  parallel_for(sources * targets, 512, [&](int64_t begin, int64_t end) {
    weights_to_points(kernel.weight.data<T>(), begin, end, kernel.is_transposed, weights.data(), weight_pitch);
  });

  std::atomic<bool> is_finite = true;
  parallel_chunks(plan.slabs, [&](int64_t slab) {
    // Each point's product takes the place of the source at the point before, which halves the room.
    const Scratch<T> values((points + 1) * pitch);
    source_to_points(shape, plan, slab, kernel.source.data<T>(), &values[pitch], pitch);
    for (int point = 0; point < points; ++point) {
      const Matrix<T> weight{&weights[point * weight_pitch], shape.in_channels};
      gemm<T>(targets, tiles, sources, kernel.is_transposed ? weight.transposed() : weight,
              {&values[(point + 1) * pitch], tiles}, &values[point * pitch], tiles);
    }
    const SlabWriter<T> writer(shape, plan, slab, kernel.target.data<T>());
    const Scratch<T> cells(plan.target.pitch + writer.overread);
    const T* bias = kernel.bias.data<T>();
    for (int64_t channel = 0; channel < targets; ++channel) {
      if (!points_to_target(plan, &values[channel * tiles], pitch, bias ? bias[channel] : T{}, cells.data()))
        is_finite = false;
      writer.write(channel, 1, cells.data());
    }
  });
  return is_finite;
}

template <class T>
bool winograd_weight_gradient(const kernels::ConvolutionWeightGradient& kernel, const ConvolutionPlan& plan) {
  const ConvolutionShape& shape = kernel.shape;
  const int64_t inputs = shape.in_channels, outputs = shape.out_channels, tiles = tile_count<T>(plan);
  const int64_t input_pitch = point_pitch<T>(inputs * tiles), output_pitch = point_pitch<T>(outputs * tiles);
  const int64_t sum_pitch = point_pitch<T>(inputs * outputs);
  const PartialSums<T> weights(kernel.grad_weight, plan.parts.slabs), biases(kernel.grad_bias, plan.parts.slabs);

  std::atomic<bool> is_finite = true;
  parallel_chunks(plan.parts.slabs, [&](int64_t chunk) {
    const Part slabs = take_part(chunk, plan.parts.slabs, plan.slabs);
    const Scratch<T> input(points * input_pitch), gradient(points * output_pitch), sums(points * sum_pitch);
    T* grad_bias = biases[slabs.index];
    if (grad_bias) std::fill_n(grad_bias, outputs, T{});
    for (int64_t slab = slabs.begin; slab < slabs.end; ++slab) {
      source_to_points(shape, plan, slab, kernel.input.data<T>(), input.data(), input_pitch);
      const SlabReader<T> reader(shape, plan, plan.target, slab, kernel.grad_output.data<T>());
      const Scratch<T> cells(plan.target.pitch);
      for (int64_t channel = 0; channel < outputs; ++channel) {
        reader.read(channel, 1, cells.data());
        if (grad_bias) grad_bias[channel] += sum_cells(cells.data(), plan.classes[0].pixels.size());
        to_points<T, winograd_tile, Transforms<T>::from_target>(plan, plan.target, cells.data(),
                                                                &gradient[channel * tiles], output_pitch);
      }
      for (int point = 0; point < points; ++point) {
        T* sum = &sums[point * sum_pitch];
        gemm<T>(outputs, inputs, tiles, {&gradient[point * output_pitch], tiles},
                {&input[point * input_pitch], 1, tiles}, sum, inputs, {slab == slabs.begin ? nullptr : sum, inputs});
      }
    }
    if (!points_to_weights(sums.data(), sum_pitch, inputs * outputs, weights[slabs.index])) is_finite = false;
  });
  weights.finish(), biases.finish();
  return is_finite;
}

template bool winograd_convolve<float>(const kernels::Convolve&, const ConvolutionPlan&);
template bool winograd_weight_gradient<float>(const kernels::ConvolutionWeightGradient&, const ConvolutionPlan&);

}  // namespace mg::cpu::inline MG_TARGET
