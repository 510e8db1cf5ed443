// Layer norm and RMS norm. A row stays in cache between its passes, so memory is crossed once each way.
#include <cmath>

#include "kernels/cpu/lines.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/normalization.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

// Each step of a row waits for a sum from the step before. Taking several rows through each step hides that wait.
constexpr int max_rows_at_once = 16;
int64_t rows_at_once(int64_t length) { return std::clamp<int64_t>(2048 / length, 1, max_rows_at_once); }

template <class T>
[[gnu::flatten]] void normalize_rows(const kernels::RowNorm& kernel, int64_t begin, int64_t end) {
  const auto& [in, weights, biases, out, statistics] = kernel.tensors;
  const T *const x = in.data<T>(), *const weight = weights.data<T>(), *const bias = biases.data<T>();
  T *const y = out.data<T>(), *const mean = statistics.mean.data<T>(), *const scale = statistics.inverse_std.data<T>();
  const int64_t length = kernel.groups.length, batch = rows_at_once(length);
  const Row<T> row{length};

  for (int64_t first = begin; first < end; first += batch) {
    const int64_t last = std::min(end, first + batch);
    for (int64_t r = first; r < last; ++r)
      mean[r] =
          kernel.groups.is_centred ? row.sum([&](Piece<T> at) { return at.load(x + r * length); })[0] / length : 0;
    for (int64_t r = first; r < last; ++r) {
      const Pair<Vec<T>> sums = row.lane_sums([&, centre = mean[r]](Piece<T> at) {
        const Vec<T> deviation = at.pad(at.load(x + r * length) - centre);
        return Pair<Vec<T>>{deviation, deviation * deviation};
      });
      // The mean deviation is what rounding cost the mean. Uncorrected, it would be all that a constant row gives.
      const T error = kernel.groups.is_centred ? sum_lanes(sums.first) / length : 0;
      const T variance = sum_lanes(sums.second) / length - error * error;
      mean[r] += error;
      scale[r] = 1 / std::sqrt((variance < 0 ? 0 : variance) + T(kernel.eps));
    }
    for (int64_t r = first; r < last; ++r)
      row.each([&, centre = mean[r], factor = scale[r]](Piece<T> at) {
        Vec<T> value = (at.load(x + r * length) - centre) * factor;
        if (weight) value *= at.load(weight);
        at.store(y + r * length, bias ? value + at.load(bias) : value);
      });
  }
}

// With u the standardised input and h = g * weight: dx = (h - mean(h) - u * mean(h * u)) * inverse_std.
// Adds these rows' shares of the weight's and the bias's gradients to `weight_sums` and `bias_sums`.
template <class T>
[[gnu::flatten]] void differentiate_rows(const kernels::RowNormBackward& kernel, int64_t begin, int64_t end,
                                         T* weight_sums, T* bias_sums) {
  using V = Vec<T>;
  const kernels::NormGradients& tensors = kernel.tensors;
  const T *const g = tensors.grad.data<T>(), *const x = tensors.in.data<T>(), *const weight = tensors.weight.data<T>();
  const T *const mean = tensors.statistics.mean.data<T>(), *const scale = tensors.statistics.inverse_std.data<T>();
  T* const dx = tensors.grad_in.data<T>();
  const int64_t length = kernel.groups.length, batch = rows_at_once(length);
  const Row<T> row{length};
  const auto u = [&](int64_t r, Piece<T> at) { return at.pad((at.load(x + r * length) - mean[r]) * scale[r]); };
  const auto h = [&](int64_t r, Piece<T> at) {
    return weight ? at.load(g + r * length) * at.load(weight) : at.load(g + r * length);
  };

  for (int64_t first = begin; first < end; first += batch) {
    const int64_t last = std::min(end, first + batch);
    Pair<T> means[max_rows_at_once]{};
    for (int64_t r = first; dx && r < last; ++r) {
      const Pair<V> sums = row.lane_sums([&](Piece<T> at) { return Pair<V>{h(r, at), h(r, at) * u(r, at)}; });
      means[r - first] = {kernel.groups.is_centred ? sum_lanes(sums.first) / length : 0,
                          sum_lanes(sums.second) / length};
    }
    row.each([&](Piece<T> at) {
      Pair<V> sums{};
      for (int64_t r = first; r < last; ++r) {
        const V standardised = u(r, at), incoming = at.load(g + r * length);
        sums = sums + Pair<V>{incoming * standardised, incoming};
        const auto [mean_h, mean_hu] = means[r - first];
        if (dx) at.store(dx + r * length, (h(r, at) - mean_h - standardised * mean_hu) * scale[r]);
      }
      at.store(weight_sums, at.load(weight_sums) + sums.first);
      at.store(bias_sums, at.load(bias_sums) + sums.second);
    });
  }
}

template <class T>
void row_norm_backward(const kernels::RowNormBackward& kernel) {
  const int64_t rows = kernel.groups.rows, length = kernel.groups.length;
  // Each chunk has its own sums for the weight and the bias, so there should not be too many.
  const int64_t grain = std::max({grain_for(2 * length), ceil_div(rows, 64), int64_t{4}});
  const int64_t chunks = ceil_div(rows, grain), padded = round_up(length, 16);
  const Scratch<T> sums(chunks * 2 * padded);
  parallel_for(rows, grain, [&](int64_t begin, int64_t end) {
    T* own = &sums[begin / grain * 2 * padded];
    std::fill_n(own, 2 * padded, T(0));
    differentiate_rows(kernel, begin, end, own, own + padded);
  });

  const auto add_chunks = [&](const Tensor& gradient, const T* first) {
    if (!gradient.defined()) return;
    Row<T>{length}.each([&](Piece<T> at) {
      at.store(gradient.data<T>(), sum_terms(chunks, [&](int64_t i) { return at.load(first + i * 2 * padded); }));
    });
  };
  add_chunks(kernel.tensors.grad_weight, sums.data());
  add_chunks(kernel.tensors.grad_bias, sums.data() + padded);
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const RowNorm& kernel) {
  with_float_type(kernel.tensors.in.dtype(), [&]<class T>(T) {
    cpu::parallel_for(kernel.groups.rows, cpu::grain_for(2 * kernel.groups.length),
                      [&](int64_t begin, int64_t end) { cpu::normalize_rows<T>(kernel, begin, end); });
  });
}

template <>
void run<cpu::target>(const RowNormBackward& kernel) {
  with_float_type(kernel.tensors.in.dtype(), [&]<class T>(T) { cpu::row_norm_backward<T>(kernel); });
}

}  // namespace mg::kernels
