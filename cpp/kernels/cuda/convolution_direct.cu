// Convolution as a product that is never written out. The depth of that product is (source channel, tap).
//
// A thread keeps the sums of a few pixels and channels in registers. Pixels come straight from the cache, and weights
// from shared memory, where all lanes read the same ones.
#include "kernels/cuda/convolution.cuh"

namespace mg::cuda {
namespace {

using kernels::Sliding;

// The target positions along one axis that use the same taps. Its position q, through its tap t, reads the source at
// q * scale + shift + t * step.
struct Phase {
  int first_target, first_tap, taps, shift;
};

// A transposed convolution has a phase for each remainder of the stride. Any other has just one.
struct Axis {
  Axis(const Sliding& axis, bool is_transposed)
      : from(is_transposed ? axis.out : axis.in),
        to(is_transposed ? axis.in : axis.out),
        taps(axis.taps),
        offset(is_transposed ? axis.padding : -axis.padding),
        scale(is_transposed ? 1 : axis.stride),
        step(is_transposed ? -axis.dilation : axis.dilation),
        phases(is_transposed ? axis.stride : 1),
        places(ceil_div(to, phases.size)) {}

  __device__ int spacing() const { return int(phases.size); }

  __device__ Phase phase(int first_target) const {
    if (spacing() == 1) return {0, 0, taps, offset};
    int shift = first_target + offset;
    const int first_tap = pop_digit(shift, phases);
    int count = taps - first_tap + spacing() - 1;
    pop_digit(count, phases);
    return {first_target, first_tap, count, shift};
  }

  __device__ bool has_source(int position) const { return unsigned(position) < unsigned(from); }

  // A bit for each tap that falls outside the source.
  __device__ uint32_t misses(int first, int count) const {
    uint32_t bits = 0;
#pragma unroll 1
    for (int tap = 0; tap < count; ++tap) bits |= uint32_t(!has_source(first + tap * step)) << tap;
    return bits;
  }

  int from, to, taps, offset, scale, step;
  Radix phases, places;
};

template <class T>
struct Convolution {
  explicit Convolution(const kernels::Convolve& job, const Sides& sides)
      : source(data<T>(job.source)),
        weight(data<T>(job.weight)),
        bias(data<T>(job.bias)),
        target(data<T>(job.target)),
        rows(job.shape.rows, job.is_transposed),
        columns(job.shape.columns, job.is_transposed),
        groups(job.shape.groups),
        batch(job.shape.batch),
        from_channels(sides.from.channels),
        to_channels(sides.to.channels),
        from_weight_step(sides.from.weight_step),
        to_weight_step(sides.to.weight_step),
        group_weights(job.shape.weights() / job.shape.groups) {}

  int64_t pixels_in_phase() const { return batch * rows.places.size * columns.places.size; }
  int64_t phases() const { return rows.phases.size * columns.phases.size; }

  const T *source, *weight, *bias;
  T* target;
  Axis rows, columns;
  Radix groups;
  int batch, from_channels, to_channels, from_weight_step, to_weight_step, group_weights;
};

// One step of the depth: where it reads, from a window's corner, and the bits of its tap's row and column.
struct alignas(8) Tap {
  int offset;
  uint32_t bits;
};
constexpr uint32_t never_inside = 1u << most_direct_taps;

template <class T, int channels, int pixels>
struct ConvolveTile : Convolution<T> {
  static constexpr int threads = block_size, resident_blocks = 2, steps_at_once = 4;
  Radix channel_tiles;
  int split_bits;  // 2^this warps share the depth of each tile

  __device__ void operator()(int block) const {
    const Convolution<T>& c = *this;
    using Weights = Pack<T, channels + 4>;  // padded, so that no two writes meet in a bank
    __shared__ Weights staged_weights[warps_per_block][warp_size];
    __shared__ Tap staged_taps[warps_per_block][warp_size];
    const int warp = threadIdx.x / warp_size, lane = threadIdx.x % warp_size;
    const int splits = 1 << split_bits, split = warp & (splits - 1);
    const int first_channel = pop_digit(block, channel_tiles) * channels, group = pop_digit(block, c.groups);
    const Phase across = c.columns.phase(pop_digit(block, c.columns.phases));
    const Phase down = c.rows.phase(pop_digit(block, c.rows.phases));
    const int from_plane = c.rows.from * c.columns.from, to_plane = c.rows.to * c.columns.to;

    int corners[pixels], places[pixels];
    uint32_t misses[pixels];
#pragma unroll
    for (int p = 0; p < pixels; ++p) {
      int image = ((((block * warps_per_block + warp) >> split_bits) * pixels) + p) * warp_size + lane;
      const int x = pop_digit(image, c.columns.places), y = pop_digit(image, c.rows.places);
      const int top = y * c.rows.scale + down.shift, left = x * c.columns.scale + across.shift;
      const int row = down.first_target + y * c.rows.spacing(), column = across.first_target + x * c.columns.spacing();
      const bool exists = image < c.batch && row < c.rows.to && column < c.columns.to;
      const int planes = exists ? image * int(c.groups.size) + group : 0;
      corners[p] = planes * c.from_channels * from_plane + top * c.columns.from + left;
      places[p] = exists ? planes * c.to_channels * to_plane + row * c.columns.to + column : -1;
      misses[p] = exists
                      ? never_inside | c.rows.misses(top, down.taps) | c.columns.misses(left, across.taps) << down.taps
                      : ~0u;
    }

    const int taps = down.taps * across.taps, depth = c.from_channels * taps,
              share = (depth + splits - 1) >> split_bits;
    const int end = std::min((split + 1) * share, depth);
    T totals[pixels][channels] = {};
    for (int first = split * share; first < end; first += warp_size) {
      // Each lane stages one step of the depth.
      const unsigned k = first + lane, channel = k / taps, i = k % taps / across.taps, j = k % taps % across.taps;
      const bool is_step = int(k) < end;
      const int tap =
          (down.first_tap + i * c.rows.spacing()) * c.columns.taps + across.first_tap + j * c.columns.spacing();
      const T* weight = c.weight + group * c.group_weights + (is_step ? channel * c.from_weight_step + tap : 0);
      Weights own{};
#pragma unroll
      for (int to = 0; to < channels; ++to)
        if (is_step && first_channel + to < c.to_channels) own[to] = weight[(first_channel + to) * c.to_weight_step];
      staged_weights[warp][lane] = own;
      staged_taps[warp][lane] = {int(channel * from_plane + i * c.rows.step * c.columns.from + j * c.columns.step),
                                 is_step ? 1u << i | 1u << (down.taps + j) : never_inside};
      __syncwarp();

      const int count = std::min(end - first, int{warp_size});
#pragma unroll 1
      for (int next = 0; next < count; next += steps_at_once) {
        T values[steps_at_once][pixels];
#pragma unroll
        for (int s = 0; s < steps_at_once; ++s) {
          const Tap step = staged_taps[warp][next + s];
#pragma unroll
          for (int p = 0; p < pixels; ++p)
            values[s][p] = misses[p] & step.bits ? 0 : c.source[corners[p] + step.offset];
        }
#pragma unroll
        for (int s = 0; s < steps_at_once; ++s) {
          const Weights weights = staged_weights[warp][next + s];
#pragma unroll
          for (int p = 0; p < pixels; ++p)
#pragma unroll
            for (int to = 0; to < channels; ++to) totals[p][to] += values[s][p] * weights[to];
        }
      }
      __syncwarp();
    }

    // The warps of a tile add up their sums through shared memory, and each stores some of the channels.
    T* sums = &staged_weights[warp - split][0][0] + lane;
    constexpr int warp_step = warp_size * (channels + 4);
#pragma unroll
    for (int p = 0; p < pixels; ++p) {
      if (p > 0) __syncthreads();
#pragma unroll
      for (int to = 0; to < channels; ++to) sums[split * warp_step + to * warp_size] = totals[p][to];
      __syncthreads();
      const int count = places[p] < 0 ? 0 : std::min(c.to_channels - first_channel, int{channels});
      for (int to = split; to < count; to += splits) {
        T total = 0;
#pragma unroll 1
        for (int other = 0; other < splits; ++other) total += sums[other * warp_step + to * warp_size];
        const int channel = first_channel + to;
        c.target[places[p] + channel * to_plane] = total + (c.bias ? c.bias[group * c.to_channels + channel] : 0);
      }
    }
  }
};

template <class T, int channels, int pixels>
void convolve_tiles(const Convolution<T>& c) {
  constexpr int64_t shortest_share = 12;
  const int64_t channel_tiles = ceil_div(c.to_channels, channels), kinds = channel_tiles * c.groups.size * c.phases();
  const int64_t tiles = ceil_div(c.pixels_in_phase(), pixels * warp_size);
  const int64_t depth = c.from_channels * c.rows.taps * c.columns.taps / c.phases();
  int split_bits = 0;
  const auto blocks = [&](int bits) { return kinds * ceil_div(tiles << bits, warps_per_block); };
  while (2 << split_bits <= warps_per_block && blocks(split_bits + 1) <= enough_blocks &&
         depth >> (split_bits + 1) >= shortest_share)
    ++split_bits;
  for_each_block(blocks(split_bits), ConvolveTile<T, channels, pixels>{c, channel_tiles, split_bits});
}

// Wide tiles load least for each multiplication, and narrow ones spread a small batch over more threads.
template <int channels>
void convolve_singles(const Convolution<float>& c) {
  const int64_t warps =
      c.pixels_in_phase() * c.phases() * c.groups.size * ceil_div(c.to_channels, channels) / warp_size;
  if (warps >= 2 * enough_blocks) return convolve_tiles<float, channels, 4>(c);
  warps >= enough_blocks ? convolve_tiles<float, channels, 2>(c) : convolve_tiles<float, channels, 1>(c);
}

// With one channel on each side of a group there is nothing to share, so a thread takes one element. A square window
// of `side` taps is unrolled, and 0 stands for any other.
template <class T, int side>
void convolve_depthwise(const Convolution<T>& c, int64_t count) {
  const Radix width = c.columns.to, height = c.rows.to;
  for_each(count, [=] __device__(int64_t place) {
    int plane = int(place), x = pop_digit(plane, width), y = pop_digit(plane, height), image = plane;
    const int group = pop_digit(image, c.groups);
    const Phase across = c.columns.phase(pop_digit(x, c.columns.phases)),
                down = c.rows.phase(pop_digit(y, c.rows.phases));
    const int top = y * c.rows.scale + down.shift, left = x * c.columns.scale + across.shift;
    const int corner = (plane * c.rows.from + top) * c.columns.from + left;
    const int first_tap = group * c.group_weights + down.first_tap * c.columns.taps + across.first_tap;
    T total = 0;
#pragma unroll
    for (int i = 0; i < (side ? side : down.taps); ++i) {
#pragma unroll
      for (int j = 0; j < (side ? side : across.taps); ++j) {
        const bool is_tap = (i < down.taps) & (j < across.taps);
        const bool is_inside =
            is_tap & c.rows.has_source(top + i * c.rows.step) & c.columns.has_source(left + j * c.columns.step);
        const T pixel = is_inside ? c.source[corner + i * c.rows.step * c.columns.from + j * c.columns.step] : 0;
        total += pixel *
                 (is_tap ? c.weight[first_tap + i * c.rows.spacing() * c.columns.taps + j * c.columns.spacing()] : 0);
      }
    }
    c.target[place] = total + (c.bias ? c.bias[group] : 0);
  });
}

template <class T>
void convolve_as(const kernels::Convolve& job) {
  const Convolution<T> c(job, Sides(job.shape, job.is_transposed));
  if (c.from_channels == 1 && c.to_channels == 1) {
    const int64_t count = job.target.numel();
    return c.rows.taps == 3 && c.columns.taps == 3 ? convolve_depthwise<T, 3>(c, count)
                                                   : convolve_depthwise<T, 0>(c, count);
  }
  if constexpr (std::is_same_v<T, float>)
    c.to_channels <= 8 ? convolve_singles<8>(c) : convolve_singles<16>(c);
  else
    convolve_tiles<T, 8, 2>(c);
}

}  // namespace

void convolve_directly(const kernels::Convolve& job) { MG_FOR_FLOAT_TYPE(job.target.dtype(), convolve_as)(job); }

}  // namespace mg::cuda
