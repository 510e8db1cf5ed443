// Batch norm and group norm. Each direction takes two passes over a block of channels: one for sums and one to write.
// A thread makes both on the same block, so the second finds it in cache.
#include <cmath>

#include "kernels/cpu/lines.h"
#include "kernels/cpu/runtime/piece_work.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/normalization.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

// Some whole groups: a range of channels in one sample or in all of them.
//
// A pass is given as `prepare(of_channel)`, which returns the work to do on each Piece. `of_channel(values)` reads an
// array that has one value for each of the block's channels, and gives each lane its channel's.
template <class T>
struct Block {
  int64_t samples, channels, plane, sample_stride;
  int64_t start, first_channel, first_group;
  int64_t ahead;  // from an element to one that a pass reaches a little later

  // The processor cannot foresee the jumps from sample to sample, so a pass names what it will need a little later.
  // That is only a hint, which is harmless beyond the tensor's end.
  MG_INLINE void prefetch(const T* array, Piece<T> at) const { __builtin_prefetch(array + at.offset + ahead); }

  // Sums the pairs that the pass gives over each channel. They must be zero beyond their piece.
  void sum(Pair<double>* totals, auto prepare, const PieceWork* before = nullptr) const {
    std::fill_n(totals, channels, Pair<double>{});
    each_run([&](int64_t c, int64_t width, int64_t first, int64_t last, auto of_channel) {
      const auto term = prepare(of_channel);
      Pair<Vec<T>> sums{};
      if (plane == 1) {
        for (int64_t offset = first; offset < last; offset += sample_stride)
          sums = sums + term(Piece<T>{offset, width});
        for (int j = 0; j < width; ++j) totals[c + j] = totals[c + j] + Pair<double>{sums.first[j], sums.second[j]};
        return;
      }
      for (int64_t offset = first; offset < last; offset += sample_stride) {
        if (before) (*before)(offset, offset + plane);
        sums =
            sums + Row<T>{plane}.lane_sums([&](Piece<T> at) { return term(Piece<T>{offset + at.offset, at.count}); });
      }
      totals[c] = totals[c] + Pair<double>{sum_lanes(sums.first), sum_lanes(sums.second)};
    });
  }

  void each(auto prepare, const PieceWork* after = nullptr) const {
    each_run([&](int64_t, int64_t width, int64_t first, int64_t last, auto of_channel) {
      const auto body = prepare(of_channel);
      for (int64_t offset = first; offset < last; offset += sample_stride) {
        Row<T>{width * plane}.each([&](Piece<T> at) { body(Piece<T>{offset + at.offset, at.count}); });
        if (after) (*after)(offset, offset + plane);
      }
    });
  }

 private:
  // A run is a few samples of one channel or, if a plane is a single element, of a vector's width of channels.
  void each_run(auto body) const {
    constexpr int64_t run = 32;
    const int64_t step = plane == 1 ? lanes<T> : 1;
    for (int64_t sample = 0; sample < samples; sample += run) {
      for (int64_t c = 0; c < channels; c += step) {
        const int64_t width = std::min(step, channels - c), first = start + sample * sample_stride + c * plane;
        body(c, width, first, first + std::min(run, samples - sample) * sample_stride,
             [&](const T* values) { return plane == 1 ? Piece<T>{c, width}.load(values) : broadcast(values[c]); });
      }
    }
  }
};

// How many times the channels are cut into groups.
int64_t slice_count(const kernels::ChannelGroups& groups) { return groups.spans_samples ? 1 : groups.samples; }

template <class T>
void for_each_block(const kernels::ChannelGroups& groups, const auto& body) {
  const int64_t samples = groups.spans_samples ? groups.samples : 1, sample_stride = groups.channels * groups.plane;
  // A block is worth a thread's while, and reads at least a few cache lines from each sample.
  const int64_t worthwhile = grain_for(2 * samples * groups.plane);
  const int64_t wanted =
      groups.plane == 1 ? round_up(worthwhile, 32) : std::max(worthwhile, ceil_div(128, groups.plane));
  const int64_t width = std::min(groups.channels, round_up(wanted, groups.group_size));
  constexpr int64_t lead = 2048;  // elements
  const int64_t ahead = groups.plane == 1 ? 0
                        : samples == 1 || groups.plane > lead
                            ? lead
                            : std::min<int64_t>(16, lead / groups.plane) * sample_stride;
  const int64_t blocks = ceil_div(groups.channels, width);
  const auto work = [&](int64_t begin, int64_t end) __attribute__((flatten)) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t slice = i / blocks, first = i % blocks * width;
      body(Block<T>{samples, std::min(width, groups.channels - first), groups.plane, sample_stride,
                    slice * sample_stride + first * groups.plane, first,
                    (slice * groups.channels + first) / groups.group_size, ahead});
    }
  };
  parallel_for(slice_count(groups) * blocks, grain_for(2 * samples * groups.plane * width), work);
}

// Gives each channel its group's mean and variance, and leaves `centre` holding the mean.
//
// Sums of deviations from any centre give both, but they cancel if the mean is many deviations from that centre. So
// the first pass tries zero, which suits most activations, and a second one is centred on the mean if need be.
template <class T>
void find_moments(const Block<T>& block, int64_t group_size, const T* x, T* centre, Pair<double>* moments) {
  const double share = 1.0 / (block.samples * block.plane * group_size);
  std::fill_n(centre, block.channels, T(0));
  bool is_accurate = false;
  for (int pass = 0; pass < 2 && !is_accurate; ++pass) {
    block.sum(moments, [&](auto of_channel) {
      return [block, x, about = of_channel(centre)](Piece<T> at) {
        block.prefetch(x, at);
        const Vec<T> deviation = at.pad(at.load(x) - about);
        return Pair<Vec<T>>{deviation, deviation * deviation};
      };
    });
    is_accurate = true;
    for (int64_t c = 0; c < block.channels; c += group_size) {
      Pair<double> sums{};
      for (int64_t j = c; j < c + group_size; ++j) sums = sums + moments[j];
      const double shift = sums.first * share, variance = sums.second * share - shift * shift, mean = centre[c] + shift;
      is_accurate &= shift * shift <= 2 * variance && std::isfinite(variance);
      for (int64_t j = c; j < c + group_size; ++j) centre[j] = mean, moments[j] = {mean, variance < 0 ? 0 : variance};
    }
  }
}

template <class T>
void channel_norm(const kernels::ChannelNorm& kernel) {
  const kernels::NormTensors& tensors = kernel.tensors;
  const T *const x = tensors.in.data<T>(), *const weight = tensors.weight.data<T>(),
                 *const bias = tensors.bias.data<T>();
  T *const y = tensors.out.data<T>(), *const means = tensors.statistics.mean.data<T>();
  T* const inverse_stds = tensors.statistics.inverse_std.data<T>();
  T *const running_mean = kernel.running_mean.data<T>(), *const running_var = kernel.running_var.data<T>();
  const int64_t group_size = kernel.groups.group_size;
  const bool uses_running = kernel.groups.uses_running;
  const PieceWork* const epilogue = kernel.groups.plane >= PieceWork::shortest ? take_piece_work(tensors.out) : nullptr;

  for_each_block<T>(kernel.groups, [&](const Block<T>& block) {
    const Scratch<Pair<double>> moments(block.channels);
    const Scratch<T> coefficients(3 * block.channels);
    T *const centre = coefficients.data(), *const scale = centre + block.channels,
             *const shift = scale + block.channels;
    if (!uses_running) find_moments(block, group_size, x, centre, moments.data());

    const double count = block.samples * block.plane, momentum = kernel.momentum;
    for (int64_t c = 0, group = block.first_group; c < block.channels; c += group_size, ++group) {
      const auto [mean, variance] = uses_running ? Pair<double>{running_mean[group], running_var[group]} : moments[c];
      if (running_mean && !uses_running) {
        running_mean[group] = (1 - momentum) * running_mean[group] + momentum * mean;
        running_var[group] = (1 - momentum) * running_var[group] + momentum * variance * count / (count - 1);
      }
      const double inverse_std = 1 / std::sqrt(variance + kernel.eps);
      means[group] = mean, inverse_stds[group] = inverse_std;
      for (int64_t j = c; j < c + group_size; ++j) {
        centre[j] = mean;
        scale[j] = weight ? inverse_std * weight[block.first_channel + j] : inverse_std;
        shift[j] = bias ? bias[block.first_channel + j] : 0;
      }
    }
    block.each(
        [&](auto of_channel) {
          return [=, mean = of_channel(centre), a = of_channel(scale), b = of_channel(shift)](Piece<T> at) {
            block.prefetch(y, at);
            at.store(y, (at.load(x) - mean) * a + b);
          };
        },
        epilogue);
  });
}

// With d = x - mean and h = g * weight: dx = (h - mean(h) - d * mean(h * d) * inverse_std^2) * inverse_std.
// Running statistics do not depend on x, so with them only the first term remains.
template <class T>
void channel_norm_backward(const kernels::ChannelNormBackward& kernel) {
  const kernels::NormGradients& tensors = kernel.tensors;
  const T *const g = tensors.grad.data<T>(), *const x = tensors.in.data<T>(), *const weight = tensors.weight.data<T>();
  const T *const means = tensors.statistics.mean.data<T>(), *const inverse_stds =
                                                                tensors.statistics.inverse_std.data<T>();
  T *const dx = tensors.grad_in.data<T>(), *const dweight = tensors.grad_weight.data<T>();
  T* const dbias = tensors.grad_bias.data<T>();
  const int64_t group_size = kernel.groups.group_size, channels = kernel.groups.channels;
  const int64_t slices = slice_count(kernel.groups);
  const bool uses_running = kernel.groups.uses_running;
  const Scratch<Pair<double>> shares(slices * channels);  // of the bias's and the weight's gradients
  const PieceWork* const prologue = take_piece_work(tensors.grad);

  for_each_block<T>(kernel.groups, [&](const Block<T>& block) {
    const Scratch<T> coefficients(4 * block.channels);
    T *const centre = coefficients.data(), *const scale = centre + block.channels;
    T *const tilt = scale + block.channels, *const shift = tilt + block.channels;
    for (int64_t c = 0, group = block.first_group; c < block.channels; c += group_size, ++group)
      std::fill_n(centre + c, group_size, means[group]);
    Pair<double>* const sums = &shares[block.first_group * group_size];
    block.sum(
        sums,
        [&](auto of_channel) {
          return [=, mean = of_channel(centre)](Piece<T> at) {
            block.prefetch(g, at), block.prefetch(x, at);
            return Pair<Vec<T>>{at.load(g), at.load(g) * (at.load(x) - mean)};
          };
        },
        prologue);

    const double share = 1.0 / (block.samples * block.plane * group_size);
    for (int64_t c = 0, group = block.first_group; c < block.channels; c += group_size, ++group) {
      const double inverse_std = inverse_stds[group];
      Pair<double> total{};
      for (int64_t j = c; j < c + group_size; ++j) {
        const double factor = weight ? inverse_std * weight[block.first_channel + j] : inverse_std;
        scale[j] = factor;
        sums[j].second *= inverse_std;
        total = total + Pair<double>{factor * sums[j].first, factor * sums[j].second};
      }
      std::fill_n(shift + c, group_size, total.first * share);
      std::fill_n(tilt + c, group_size, total.second * share * inverse_std);
    }
    if (!dx) return;
    block.each([&](auto of_channel) {
      return [=, mean = of_channel(centre), a = of_channel(scale), b = of_channel(tilt),
              c = of_channel(shift)](Piece<T> at) {
        block.prefetch(dx, at);
        at.store(dx, uses_running ? at.load(g) * a : at.load(g) * a - c - (at.load(x) - mean) * b);
      };
    });
  });

  for (int64_t c = 0; c < channels; ++c) {
    Pair<double> total{};
    for (int64_t slice = 0; slice < slices; ++slice) total = total + shares[slice * channels + c];
    if (dbias) dbias[c] = total.first;
    if (dweight) dweight[c] = total.second;
  }
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const ChannelNorm& kernel) {
  with_float_type(kernel.tensors.in.dtype(), [&]<class T>(T) { cpu::channel_norm<T>(kernel); });
}

template <>
void run<cpu::target>(const ChannelNormBackward& kernel) {
  with_float_type(kernel.tensors.in.dtype(), [&]<class T>(T) { cpu::channel_norm_backward<T>(kernel); });
}

}  // namespace mg::kernels
