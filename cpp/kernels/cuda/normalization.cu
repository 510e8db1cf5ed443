// Every norm is a sum over each group followed by a pass over its elements.
#include "kernels/normalization.h"

#include "kernels/cuda/threads.cuh"
#include "kernels/math.h"

namespace mg::cuda {
namespace {

// Sees a tensor as [outer, count, run]: set s is every element whose middle index is s.
struct Sets {
  int64_t outer;
  Radix count, run;

  MG_INLINE int64_t size() const { return outer * run.size; }
  Neighbours neighbours() const { return run.size > 1 ? Neighbours::in_one_item : Neighbours::across_items; }
  bool operator==(const Sets& other) const { return count.size == other.count.size && run.size == other.run.size; }

  __device__ int64_t offset_of(int64_t set, int64_t i) const {
    const int64_t along_run = pop_digit(i, run);
    return (i * count.size + set) * run.size + along_run;
  }
  __device__ int64_t set_of(int64_t offset) const { return pop_digit(offset, run), pop_digit(offset, count); }
};

// The elements that share statistics, and those that share a weight.
struct Norm {
  Sets groups, channels;
  bool is_centred, uses_running;
  bool has_one_weight = groups == channels;  // in each group

  explicit Norm(const kernels::RowGroups& g)
      : groups{1, g.rows, g.length}, channels{g.rows, g.length, 1}, is_centred(g.is_centred), uses_running(false) {}
  explicit Norm(const kernels::ChannelGroups& g)
      : groups{g.spans_samples ? g.samples : 1, (g.spans_samples ? 1 : g.samples) * g.channels / g.group_size,
               g.group_size * g.plane},
        channels{g.samples, g.channels, g.plane},
        is_centred(true),
        uses_running(g.uses_running) {}
};

// A count, a mean and a sum of squared distances from it. Merging these never subtracts two large squares.
template <class T>
struct Moments {
  T count, mean, spread;

  __device__ Moments operator+(const Moments& other) const {
    if (count == 0 || other.count == 0) return count == 0 ? other : *this;
    const T gap = other.mean - mean, share = other.count / (count + other.count);
    return {count + other.count, mean + gap * share, spread + other.spread + gap * gap * count * share};
  }
};

// The part of a group that one team works on.
struct Piece {
  Team team;
  int64_t group, begin, end;

  __device__ bool leads_group() const { return begin == 0 && team.rank() == 0; }

  // Calls `use(offset, load(offset))` on this thread's packs of `width` neighbours, loading a few at a time.
  template <int width, class Load, class Use>
  __device__ void each(const Sets& groups, const Load& load, const Use& use) const {
    constexpr int at_once = 2;
    const int step = team.size() * width;
    for (int64_t first = begin + team.rank() * width; first < end; first += at_once * step) {
      int64_t offsets[at_once] = {};
      decltype(load(int64_t{})) values[at_once] = {};
#pragma unroll
      for (int k = 0; k < at_once; ++k)
        if (first + k * step < end) values[k] = load(offsets[k] = groups.offset_of(group, first + k * step));
#pragma unroll
      for (int k = 0; k < at_once; ++k)
        if (first + k * step < end) use(offsets[k], values[k]);
    }
  }
};

template <int width, class T>
__device__ Pack<T, width>& pack_at(const T* data, int64_t offset) {
  return *reinterpret_cast<Pack<T, width>*>(const_cast<T*>(data) + offset);
}

// Whether every group is made of whole packs of four, in each of these tensors.
bool has_packs(const Norm& norm, std::initializer_list<Tensor> tensors) {
  const auto is_aligned = [](const Tensor& x) { return uintptr_t(x.data()) % 16 == 0; };
  return norm.groups.run.size % 4 == 0 && std::ranges::all_of(tensors, is_aligned);
}

// Calls `apply(piece, total)` with the sum of `gather(piece)` over the threads of its whole group, or zero unless
// `gathers`. A group of several pieces takes two launches, and any other just one.
template <class Total, class Gather, class Apply>
void gather_then_apply(const Sets& groups, bool gathers, Gather gather, Apply apply) {
  const int64_t size = groups.size(), count = groups.count.size, shortest = loads_in_flight * block_size;
  if (count == 0) return;
  const int64_t most_pieces = std::clamp<int64_t>(2 * enough_blocks / count, 1, block_size);
  const int64_t length = std::max(round_up(ceil_div(size, most_pieces), shortest), shortest);
  const Radix pieces = std::max<int64_t>(ceil_div(size, length), 1);
  const bool is_split = gathers && pieces.size > 1;
  const Buffer<Total> buffer(is_split ? count * pieces.size : 0);
  Total* partials = buffer.data();
  for (const bool applies : {false, true}) {
    if (!applies && !is_split) continue;
    for_each_team(count * pieces.size, size, [=] __device__(Team team, int64_t task) {
      int64_t group = task;
      const int64_t begin = pop_digit(group, pieces) * length;
      const Piece piece{team, group, begin, std::min(begin + length, size)};
      Total total{};
      if (is_split && applies)
        total = team.rank() < pieces.size ? partials[group * pieces.size + team.rank()] : total;
      else if (gathers)
        total = gather(piece);
      total = team.fold(total, Plus{});
      if (applies)
        apply(piece, total);
      else if (team.rank() == 0)
        partials[task] = total;
    });
  }
}

template <class T, int width>
void normalize_packs(Norm norm, const kernels::NormTensors& tensors, T eps, T* running_mean, T* running_var,
                     T momentum) {
  const T *in = data<T>(tensors.in), *weight = data<T>(tensors.weight), *bias = data<T>(tensors.bias);
  T *out = data<T>(tensors.out), *means = data<T>(tensors.statistics.mean),
    *inverse_stds = data<T>(tensors.statistics.inverse_std);
  const auto gather = [=] __device__(const Piece& piece) {
    Moments<T> total{};
    const auto load = [&](int64_t i) { return pack_at<width>(in, i); };
    piece.each<width>(norm.groups, load, [&](int64_t, Pack<T, width> x) {
      Moments<T> own{width, 0, 0};
      for (int j = 1; j < width; ++j) own.mean += x[j] - x[0];
      own.mean = norm.is_centred ? x[0] + own.mean / width : 0;
      for (int j = 0; j < width; ++j) own.spread += (x[j] - own.mean) * (x[j] - own.mean);
      total = total + own;
    });
    return total;
  };
  const auto apply = [=] __device__(const Piece& piece, Moments<T> moments) {
    const int64_t group = piece.group;
    const T mean = norm.uses_running ? running_mean[group] : moments.mean;
    const T inverse_std =
        1 / math::sqrt((norm.uses_running ? running_var[group] : moments.spread / moments.count) + eps);
    const auto load = [&](int64_t i) { return pack_at<width>(in, i); };
    piece.each<width>(norm.groups, load, [&](int64_t i, Pack<T, width> x) {
      for (int j = 0; j < width; ++j) {
        const int64_t channel = norm.has_one_weight ? group : norm.channels.set_of(i + j);
        x[j] = (x[j] - mean) * inverse_std * (weight ? weight[channel] : 1) + (bias ? bias[channel] : 0);
      }
      pack_at<width>(out, i) = x;
    });
    if (!piece.leads_group()) return;
    means[group] = mean, inverse_stds[group] = inverse_std;
    if (norm.uses_running || !running_mean) return;
    running_mean[group] += momentum * (moments.mean - running_mean[group]);
    running_var[group] += momentum * (moments.spread / (moments.count - 1) - running_var[group]);
  };
  gather_then_apply<Moments<T>>(norm.groups, !norm.uses_running, gather, apply);
}

template <class T>
void normalize(Norm norm, const kernels::NormTensors& tensors, T eps, T* running_mean, T* running_var, T momentum) {
  const auto run = has_packs(norm, {tensors.in, tensors.out}) ? normalize_packs<T, 4> : normalize_packs<T, 1>;
  run(norm, tensors, eps, running_mean, running_var, momentum);
}

template <class T, int width>
struct InputAndSlope {
  Pack<T, width> in, h;
};

// With u the standardised input and h = g * w: dx = (h - mean(h) - u * mean(h * u)) / std. If a group has just one
// weight, that is taken out of the sums, which are then the gradients of the bias and the weight.
template <class T, int width>
void differentiate(Norm norm, const kernels::NormGradients& tensors) {
  using Pair = Sums<T, 2>;
  using Element = InputAndSlope<T, width>;
  const T *grad = data<T>(tensors.grad), *in = data<T>(tensors.in), *weight = data<T>(tensors.weight);
  const T *means = data<T>(tensors.statistics.mean), *inverse_stds = data<T>(tensors.statistics.inverse_std);
  T *grad_in = data<T>(tensors.grad_in), *grad_weight = data<T>(tensors.grad_weight),
    *grad_bias = data<T>(tensors.grad_bias);
  const auto store = [=] __device__(int64_t channel, Pair sums) {
    if (grad_bias) grad_bias[channel] = sums.values[0];
    if (grad_weight) grad_weight[channel] = sums.values[1];
  };
  const auto load = [=] __device__(int64_t i) {
    Element x{pack_at<width>(in, i), pack_at<width>(grad, i)};
    if (weight && !norm.has_one_weight)
      for (int j = 0; j < width; ++j) x.h[j] *= weight[norm.channels.set_of(i + j)];
    return x;
  };
  const auto gather = [=] __device__(const Piece& piece) {
    const T mean = means[piece.group], inverse_std = inverse_stds[piece.group];
    Pair total{};
    piece.each<width>(norm.groups, load, [&](int64_t, const Element& x) {
      for (int j = 0; j < width; ++j) total = total + Pair{{x.h[j], x.h[j] * ((x.in[j] - mean) * inverse_std)}};
    });
    return total;
  };
  const auto apply = [=] __device__(const Piece& piece, Pair sums) {
    if (norm.has_one_weight && piece.leads_group()) store(piece.group, sums);
    if (!grad_in) return;
    const T mean = means[piece.group], inverse_std = inverse_stds[piece.group], size = T(norm.groups.size());
    const T scale = inverse_std * (weight && norm.has_one_weight ? weight[piece.group] : 1);
    const T shift = norm.is_centred ? sums.values[0] / size : 0, slope = sums.values[1] / size;
    piece.each<width>(norm.groups, load, [&](int64_t i, Element x) {
      for (int j = 0; j < width; ++j)
        x.h[j] = (x.h[j] - (norm.uses_running ? 0 : shift + (x.in[j] - mean) * inverse_std * slope)) * scale;
      pack_at<width>(grad_in, i) = x.h;
    });
  };
  if (grad_in || norm.has_one_weight) gather_then_apply<Pair>(norm.groups, true, gather, apply);
  if (norm.has_one_weight || !(grad_weight || grad_bias)) return;
  const auto terms = [=] __device__(int64_t channel, int64_t k) {
    const int64_t i = norm.channels.offset_of(channel, k), group = norm.groups.set_of(i);
    return Pair{{grad[i], grad[i] * ((in[i] - means[group]) * inverse_stds[group])}};
  };
  sum_each<Pair>(norm.channels.count.size, norm.channels.size(), norm.channels.neighbours(), terms, store);
}

void row_norm(const kernels::RowNorm& job) {
  with_float_type(job.tensors.in.dtype(),
                  [&]<class T>(T) { normalize<T>(Norm(job.groups), job.tensors, T(job.eps), nullptr, nullptr, 0); });
}

void channel_norm(const kernels::ChannelNorm& job) {
  with_float_type(job.tensors.in.dtype(), [&]<class T>(T) {
    normalize<T>(Norm(job.groups), job.tensors, T(job.eps), data<T>(job.running_mean), data<T>(job.running_var),
                 T(job.momentum));
  });
}

template <class Job>
void backward(const Job& job) {
  const Norm norm(job.groups);
  const kernels::NormGradients& tensors = job.tensors;
  with_float_type(tensors.in.dtype(), [&]<class T>(T) {
    has_packs(norm, {tensors.in, tensors.grad, tensors.grad_in}) ? differentiate<T, 4>(norm, tensors)
                                                                 : differentiate<T, 1>(norm, tensors);
  });
}

const Provide provided(row_norm, channel_norm, backward<kernels::RowNormBackward>,
                       backward<kernels::ChannelNormBackward>);

}  // namespace
}  // namespace mg::cuda
