// The gradient of a convolution's weight, as a product that is never written out.
//
// A warp takes a tile of the weights and a piece of the batch's pixels, with a pixel for each lane. The pieces are
// added up by a second launch, in their order.
#include "kernels/cuda/convolution.cuh"

namespace mg::cuda {
namespace {

constexpr int slots = 9;  // of (input channel, tap) in a tile: one window of the commonest size

struct Axis {
  explicit Axis(const kernels::Sliding& axis)
      : in(axis.in),
        stride(axis.stride),
        padding(axis.padding),
        dilation(axis.dilation),
        out(axis.out),
        taps(axis.taps) {}

  int in, stride, padding, dilation;
  Radix out, taps;
};

// Lane l gets the warp's total of values[l % count]. Each exchange halves what a lane still holds.
template <class T, int count>
__device__ T sum_across_warp(T (&values)[count]) {
#pragma unroll
  for (int half = count / 2; half > 0; half /= 2) {
    const bool keeps_upper = threadIdx.x & half;
#pragma unroll
    for (int i = 0; i < count / 2; ++i) {
      if (i >= half) continue;
      const T lower = values[i], upper = values[i + half];
      values[i] = (keeps_upper ? upper : lower) + exchange(keeps_upper ? lower : upper, half);
    }
  }
#pragma unroll
  for (int distance = count; distance < warp_size; distance *= 2) values[0] += exchange(values[0], distance);
  return values[0];
}

template <class T, int channels>
struct CorrelateTile {
  static constexpr int threads = 4 * warp_size, resident_blocks = channels > 1 ? 3 : 6;
  const T *input, *grad;
  T* partials;  // [groups, out_channels, depth + 1, pieces]; the last of the depth is the bias
  Axis rows, columns;
  Radix groups, slot_tiles, channel_tiles;
  int in_channels, out_channels, depth, pixels, piece_length, pieces;

  __device__ void operator()(int block) const {
    const int lane = threadIdx.x % warp_size;
    int piece = block * (threads / warp_size) + threadIdx.x / warp_size;
    const int first_slot = pop_digit(piece, slot_tiles) * slots,
              first_channel = pop_digit(piece, channel_tiles) * channels;
    const int group = pop_digit(piece, groups), plane = int(rows.out.size * columns.out.size);
    if (piece >= pieces) return;

    // A tile that reaches past the weights repeats their last, and those results are dropped.
    int downs[slots], acrosses[slots], offsets[slots], channel_offsets[channels];
#pragma unroll
    for (int s = 0; s < slots; ++s) {
      int channel = std::min(first_slot + s, depth - 1);
      acrosses[s] = pop_digit(channel, columns.taps) * columns.dilation;
      downs[s] = pop_digit(channel, rows.taps) * rows.dilation;
      offsets[s] = (channel * rows.in + downs[s]) * columns.in + acrosses[s];
    }
#pragma unroll
    for (int c = 0; c < channels; ++c) channel_offsets[c] = std::min(first_channel + c, out_channels - 1) * plane;

    T totals[slots + 1][channels] = {};
    const int end = std::min((piece + 1) * piece_length, pixels);
#pragma unroll 2
    for (int pixel = piece * piece_length + lane; pixel < end; pixel += warp_size) {
      int image = pixel;
      const int x = pop_digit(image, columns.out), y = pop_digit(image, rows.out);
      const int top = y * rows.stride - rows.padding, left = x * columns.stride - columns.padding;
      const int planes = image * int(groups.size) + group;
      const int corner = (planes * in_channels * rows.in + top) * columns.in + left;
      const int place = planes * out_channels * plane + y * int(columns.out.size) + x;
      T slopes[channels], values[slots + 1];
#pragma unroll
      for (int c = 0; c < channels; ++c) slopes[c] = grad[place + channel_offsets[c]];
#pragma unroll
      for (int s = 0; s < slots; ++s) {
        const bool is_inside =
            (unsigned(top + downs[s]) < unsigned(rows.in)) & (unsigned(left + acrosses[s]) < unsigned(columns.in));
        values[s] = is_inside ? input[corner + offsets[s]] : 0;
      }
      values[slots] = 1;
#pragma unroll
      for (int s = 0; s <= slots; ++s)
#pragma unroll
        for (int c = 0; c < channels; ++c) totals[s][c] += values[s] * slopes[c];
    }

    const int channel = first_channel + lane;
#pragma unroll
    for (int s = 0; s <= slots; ++s) {
      const T total = sum_across_warp(totals[s]);
      const int slot = s < slots ? first_slot + s : depth;
      if (lane < channels && channel < out_channels && (s < slots ? slot < depth : first_slot == 0))
        partials[(int64_t{group * out_channels + channel} * (depth + 1) + slot) * pieces + piece] = total;
    }
  }
};

template <class T, int channels>
void correlate_tiles(const kernels::ConvolutionWeightGradient& job) {
  using Tile = CorrelateTile<T, channels>;
  constexpr int64_t warps = Tile::threads / warp_size, shortest_piece = 4 * warp_size;
  constexpr int64_t enough_warps = enough_blocks / 2 * Tile::resident_blocks * warps;
  const kernels::ConvolutionShape& shape = job.shape;
  const int64_t depth = shape.in_channels * shape.taps(), pixels = shape.batch * shape.rows.out * shape.columns.out;
  const int64_t slot_tiles = ceil_div(depth, slots), channel_tiles = ceil_div(shape.out_channels, channels);
  const int64_t tiles = shape.groups * channel_tiles * slot_tiles,
                sums = shape.groups * shape.out_channels * (depth + 1);
  const int64_t most_pieces = std::max<int64_t>(enough_warps / tiles, 1);
  const int64_t piece_length = std::max(round_up(ceil_div(pixels, most_pieces), warp_size), shortest_piece);
  const int64_t pieces = ceil_div(pixels, piece_length);

  const Buffer<T> buffer(sums * pieces);
  T *partials = buffer.data(), *grad_weight = data<T>(job.grad_weight), *grad_bias = data<T>(job.grad_bias);
  for_each_block(ceil_div(tiles * pieces, warps),
                 Tile{data<T>(job.input), data<T>(job.grad_output), partials, Axis(shape.rows), Axis(shape.columns),
                      shape.groups, slot_tiles, channel_tiles, int(shape.in_channels), int(shape.out_channels),
                      int(depth), int(pixels), int(piece_length), int(pieces)});
  const Radix with_bias = depth + 1;
  sum_each<T>(
      sums, pieces, Neighbours::in_one_item,
      [=] __device__(int64_t i, int64_t piece) { return partials[i * pieces + piece]; },
      [=] __device__(int64_t channel, T total) {
        const int64_t slot = pop_digit(channel, with_bias);
        if (slot < depth && grad_weight) grad_weight[channel * depth + slot] = total;
        if (slot == depth && grad_bias) grad_bias[channel] = total;
      });
}

template <class T>
void correlate_as(const kernels::ConvolutionWeightGradient& job) {
  job.shape.out_channels == 1 ? correlate_tiles<T, 1>(job) : correlate_tiles<T, 32 / sizeof(T)>(job);
}

}  // namespace

void correlate_directly(const kernels::ConvolutionWeightGradient& job) {
  MG_FOR_FLOAT_TYPE(job.grad_output.dtype(), correlate_as)(job);
}

}  // namespace mg::cuda
