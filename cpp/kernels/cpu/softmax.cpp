#include "kernels/softmax.h"

#include "kernels/cpu/lines.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/math.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

// The sum of exp(x - peak) along each line. The terms go to `exponentials` unless that is null. With the line's
// maximum as the peak, none of them overflows and one of them is 1.
template <class T>
Vec<T> sum_exponentials(const auto& lines, const T* x, Vec<T> peak, T* exponentials) {
  return lines.sum([&](Piece<T> at) {
    const Vec<T> term = math::decay(at.load(x) - peak);
    if (exponentials) at.store(exponentials, term);
    return term;
  });
}

// `y` may be `x`.
template <class T>
void softmax_of(const auto& lines, const T* x, T* y, bool is_log) {
  const Vec<T> peak = lines.max(x), total = sum_exponentials(lines, x, peak, is_log ? nullptr : y);
  if (is_log) {
    const Vec<T> log_total = math::log(total);
    lines.each([&](Piece<T> at) { at.store(y, at.load(x) - peak - log_total); });
  } else {
    const Vec<T> share = 1 / total;
    lines.each([&](Piece<T> at) { at.store(y, at.load(y) * share); });
  }
}

template <class T>
void softmax(const kernels::Softmax& kernel) {
  const T* const in = kernel.in.data<T>();
  T* const out = kernel.out.data<T>();
  for_each_line<T>(kernel.axis, [&]<class Lines>(Lines lines, int64_t start, int64_t) {
    if constexpr (std::is_same_v<Lines, Columns<T>>) {
      if (lines.length * lines.stride > 1 << 17) {  // too spread out to stay in cache for three passes
        const Scratch<T> compact(lines.length * lanes<T>);
        T* cell = compact.data();
        lines.each([&](Piece<T> at) { store(std::exchange(cell, cell + lanes<T>), at.load(in + start)); });
        softmax_of(Columns<T>{lines.length, lanes<T>, lanes<T>}, cell = compact.data(), compact.data(), kernel.is_log);
        return lines.each([&](Piece<T> at) { at.store(out + start, load(std::exchange(cell, cell + lanes<T>))); });
      }
    }
    softmax_of(lines, in + start, out + start, kernel.is_log);
  });
}

template <class T>
void softmax_backward(const kernels::SoftmaxBackward& kernel) {
  const T *const grad = kernel.grad.data<T>(), *const out = kernel.out.data<T>();
  T* const grad_in = kernel.grad_in.data<T>();
  for_each_line<T>(kernel.axis, [&](auto lines, int64_t start, int64_t) {
    const T *g = grad + start, *y = out + start;
    T* dx = grad_in + start;
    if (kernel.is_log) {
      const Vec<T> total = lines.sum([&](Piece<T> at) { return at.load(g); });
      lines.each([&](Piece<T> at) { at.store(dx, at.load(g) - math::decay(at.load(y)) * total); });
    } else {
      const Vec<T> total = lines.sum([&](Piece<T> at) { return at.load(g) * at.load(y); });
      lines.each([&](Piece<T> at) { at.store(dx, at.load(y) * (at.load(g) - total)); });
    }
  });
}

// Checks the labels, and returns what the losses are divided by.
template <class T>
double find_divisor(const kernels::ClassLoss& kernel, const int64_t* classes) {
  const kernels::Labels& labels = kernel.labels;
  const T* weight = labels.weight.data<T>();
  int64_t counted = 0;
  double total_weight = 0;
  for (const int64_t label : std::span(classes, labels.classes.numel())) {
    if (label == labels.ignore_index) continue;
    if (!labels.bounds.admits(label)) labels.bounds.reject(label);
    if (weight) total_weight += weight[label];
    ++counted;
  }
  return !kernel.averages ? 1 : weight ? total_weight : counted;
}

// With -log p = log(total) + peak - x, a sample's loss is sum(t) * log(total) + sum(t * (peak - x)). These are its
// three parts, for each sample. The logarithms are left until they can be taken a whole vector at a time.
template <class T>
struct LossParts {
  T *mass, *total, *shortfall;
};

template <class T>
void find_parts_and_slopes(const kernels::ClassLoss& kernel, const int64_t* classes, double divisor,
                           LossParts<T> parts) {
  using V = Vec<T>;
  const T *const scores = kernel.scores.data<T>(), *const weight = kernel.labels.weight.data<T>();
  T* const slopes = kernel.slopes.data<T>();
  const int64_t ignored = kernel.labels.ignore_index;
  const bool from_logits = kernel.from_logits, is_smoothed = kernel.smoothing > 0;
  const T on_label = 1 - kernel.smoothing, on_each = kernel.smoothing / kernel.axis.length, scale = 1 / divisor;

  for_each_line<T>(kernel.axis, [&](auto lines, int64_t start, int64_t first) {
    const T* x = scores + start;
    T* dx = slopes ? slopes + start : nullptr;
    const int64_t* label = classes + first;
    const auto at_labels = [&](auto value) {
      return lines.gather([&](int j) { return label[j] == ignored ? T(0) : T(value(j)); });
    };
    const auto spread = [&](Piece<T> at) { return on_each * (weight ? lines.along(weight, at) : broadcast(T(1))); };

    const V peak = from_logits ? lines.max(x) : V{};
    const V total = from_logits ? sum_exponentials(lines, x, peak, dx) : broadcast(T(1));
    const Mask<T> counts = at_labels([](int) { return 1; }) > 0;
    const V label_mass = on_label * at_labels([&](int j) { return weight ? weight[label[j]] : 1; });
    V mass = label_mass;
    V shortfall = label_mass * (peak - at_labels([&](int j) { return x[label[j] * lines.stride + j]; }));
    if (is_smoothed) {
      mass += lines.sum(spread);
      shortfall += lines.sum([&](Piece<T> at) { return spread(at) * (peak - at.load(x)); });
    }
    const Piece<T> samples{first, lines.width};
    samples.store(parts.mass, counts ? mass : 0);
    samples.store(parts.total, counts ? total : 1);
    samples.store(parts.shortfall, counts ? shortfall : 0);
    if (!dx) return;

    // The slope is p * sum(t) - t from logits, and -t from log-probabilities.
    const V share = scale * mass / total;
    lines.each([&](Piece<T> at) {
      V slope = from_logits ? at.load(dx) * share : V{};
      if (is_smoothed) slope -= scale * spread(at);
      at.store(dx, counts ? slope : 0);
    });
    for (int j = 0; j < lines.width; ++j)
      if (label[j] != ignored) dx[label[j] * lines.stride + j] -= scale * label_mass[j];
  });
}

template <class T>
void class_loss(const kernels::ClassLoss& kernel) {
  const int64_t samples = kernel.labels.classes.numel();
  const Scratch<T> room(3 * samples);
  const LossParts<T> parts{room.data(), room.data() + samples, room.data() + 2 * samples};
  const Scratch<int64_t> classes(samples);  // a copy, which no other thread can change once it has been checked
  std::copy_n(kernel.labels.classes.data<int64_t>(), samples, classes.data());
  const double divisor = find_divisor<T>(kernel, classes.data());
  find_parts_and_slopes(kernel, classes.data(), divisor, parts);
  T* const losses = parts.shortfall;
  Row<T>{samples}.each([&](Piece<T> at) {
    at.store(losses, at.load(parts.mass) * math::log(at.load(parts.total)) + at.load(parts.shortfall));
  });
  T* out = kernel.losses.data<T>();
  if (kernel.sums) {
    *out = sum_terms(samples, [&](int64_t i) { return double(losses[i]); }) / divisor;
  } else {
    for (int64_t i = 0; i < samples; ++i) out[i] = losses[i] / T(divisor);
  }
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const Softmax& kernel) {
  with_float_type(kernel.in.dtype(), [&]<class T>(T) { cpu::softmax<T>(kernel); });
}

template <>
void run<cpu::target>(const SoftmaxBackward& kernel) {
  with_float_type(kernel.out.dtype(), [&]<class T>(T) { cpu::softmax_backward<T>(kernel); });
}

template <>
void run<cpu::target>(const ClassLoss& kernel) {
  with_float_type(kernel.scores.dtype(), [&]<class T>(T) { cpu::class_loss<T>(kernel); });
}

}  // namespace mg::kernels
