// Each lane holds one point of the grid. Its pixels and weights are found once, and serve every channel.
#include "kernels/warping.h"

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/transpose.h"
#include "kernels/math.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::GridReading;

constexpr int most_taps = 64;

// The mode and the rank. The usual ones are constants, so that the loops over taps unroll.
struct AnyForm {
  int mode, rank;
};
template <int known_mode>
struct FormOfImages {
  static constexpr int mode = known_mode, rank = 2;
};

void with_form(const GridReading& how, const Tensor& in, auto body) {
  with_float_type(in.dtype(), [&]<class T>(T) {
    if (in.ndim() == 4 && in.size(3) == 1) return body(T{}, AnyForm{how.mode, 2});  // which has no pairs of pixels
    if (in.ndim() == 4 && how.mode == how.bilinear) return body(T{}, FormOfImages<GridReading::bilinear>{});
    if constexpr (std::is_same_v<T, float>) {
      if (in.ndim() == 4 && how.mode == how.nearest) return body(T{}, FormOfImages<GridReading::nearest>{});
      if (in.ndim() == 4) return body(T{}, FormOfImages<GridReading::bicubic>{});
    }
    body(T{}, AnyForm{how.mode, in.ndim() - 2});
  });
}

// The vector of element(0), element(1), ...
template <class T>
MG_INLINE Vec<T> collect(auto element) {
  return [&]<int... lane>(std::integer_sequence<int, lane...>) __attribute__((always_inline)) {
    return Vec<T>{element(lane)...};
  }(std::make_integer_sequence<int, lanes<T>>{});
}

template <class V>
MG_INLINE V sign(V x) {
  return x > 0 ? 1 : x < 0 ? -1 : V{};
}

// Brings a position into a dimension of `count` pixels, and multiplies `slope` by the derivative of that.
template <class T>
MG_INLINE Vec<T> inside(const GridReading& how, Vec<T> x, T count, Vec<T>& slope) {
  if (how.outside == how.zeros) return x;
  if (how.outside == how.reflection && count > 1) {
    const T low = how.align_corners ? 0 : -0.5, span = count - how.align_corners;
    const Vec<T> distance = math::abs(x - low),
                 past = distance - math::floor(distance / (2 * span)) * (2 * span) - span;
    slope *= -sign(x - low) * sign(past);
    x = low + span - math::abs(past);
  }
  slope = (x > 0) & (x < count - 1) ? slope : 0;
  return math::at_most(x > 0 ? x : 0, count - 1);  // NaN reads the first pixel
}

// The pixels that the points read along one dimension, their weights, and the weights' slopes in the grid.
template <class T>
struct Neighbours {
  Mask<T> pixels[4], is_read[4];
  Vec<T> weights[4], slopes[4];

  MG_INLINE void find(const GridReading& how, int mode, Vec<T> x, T count) {
    Vec<T> slope = broadcast((count - how.align_corners) / 2), unused{};
    x = (x * (count - how.align_corners) + (count - 1)) / 2;
    if (mode != how.bicubic) x = inside(how, x, count, slope);
    Vec<T> first = mode == how.nearest ? math::round(x) : math::floor(x);
    const Vec<T> share = x - first;
    if (mode == how.nearest) {
      weights[0] = broadcast<T>(1), slopes[0] = Vec<T>{};
    } else if (mode == how.bilinear) {
      weights[0] = 1 - share, weights[1] = share, slopes[0] = -slope, slopes[1] = slope;
    } else {
      constexpr T a = -0.75;  // of Keys' filter, which has one formula for the near pixels and one for the far ones
      for (int side = 0; side < 2; ++side) {
        const Vec<T> t = side ? 1 - share : share, dt = side ? -slope : slope;
        weights[1 + side] = ((a + 2) * t - (a + 3)) * t * t + 1,
                    slopes[1 + side] = (3 * (a + 2) * t - 2 * (a + 3)) * t * dt;
        weights[3 * side] = a * t * (t - 1) * (t - 1), slopes[3 * side] = a * (3 * t - 1) * (t - 1) * dt;
      }
      first -= 1;
    }
#pragma GCC unroll 4
    for (int tap = 0; tap < 1 << mode; ++tap) {
      const Vec<T> pixel = mode == how.bicubic ? inside(how, first + T(tap), count, unused) : first + T(tap);
      const Mask<T> is_inside = (pixel >= 0) & (pixel < count);
      pixels[tap] = __builtin_convertvector(is_inside ? pixel : 0, Mask<T>);
      is_read[tap] = how.outside == how.zeros || mode == how.bilinear ? is_inside : ~Mask<T>{};
    }
  }
};

struct Sizes {
  Sizes(const Tensor& in, const Tensor& grid)
      : shape(in.shape()),
        channels(shape[1]),
        plane(shape.product(2)),
        points(grid.shape().product(1) / (in.ndim() - 2)) {}

  Shape shape;
  int64_t channels, plane, points;
};

// Each combination of one neighbour along each dimension, for a vector of points. Dimension 0 is the grid's x.
template <class T, class Form>
struct Taps {
  // One load can fetch two neighbouring floats.
  static constexpr bool reads_pairs = sizeof(T) == 4 && std::is_same_v<Form, FormOfImages<GridReading::bilinear>>;

  MG_INLINE Taps(const GridReading& how, Form form, const Sizes& sizes, const T* grid, int64_t points) : form(form) {
    math::Lane<Mask<T>> stride = 1;
    Mask<T> offsets[most_taps];
    offsets[0] = Mask<T>{}, is_read[0] = ~Mask<T>{}, weights[0] = broadcast<T>(1);
#pragma GCC unroll 2
    for (int d = 0; d < form.rank; ++d) {
      const int64_t size = sizes.shape[form.rank + 1 - d];
      along[d].find(how, form.mode, positions(grid, points, d), T(size));
#pragma GCC unroll 4
      for (int tap = (1 << form.mode * (d + 1)) - 1; tap >= 0; --tap) {
        const int earlier = tap & ((1 << form.mode * d) - 1), own = neighbour(tap, d);
        offsets[tap] = offsets[earlier] + along[d].pixels[own] * stride;
        is_read[tap] = is_read[earlier] & along[d].is_read[own];
        weights[tap] = weights[earlier] * along[d].weights[own];
      }
      stride *= size;
    }
    for (int tap = 0; tap < count(); ++tap) store(at[tap], offsets[tap]);
    if constexpr (reads_pairs) {
      const Mask<T> left = along[0].pixels[0], start = left + (left == int32_t(sizes.shape[3] - 1));  // true is -1
      for (int k = 0; k < 2; ++k)
        is_first[k] = along[0].pixels[k] == start, store(pairs_at[k], offsets[2 * k] - left + start);
    }
  }

  MG_INLINE Vec<T> positions(const T* grid, int64_t points, int d) const {
    if (form.rank != 2 || points < lanes<T>)
      return collect<T>([&](int64_t lane) { return grid[lane < points ? lane * form.rank + d : 0]; });
    const Vec<T> low = load(grid), high = load(grid + lanes<T>);
    return d == 0 ? unzip<0, 1>(low, high) : unzip<1, 1>(low, high);
  }

  MG_INLINE int count() const { return 1 << form.mode * form.rank; }
  MG_INLINE int neighbour(int tap, int d) const { return tap >> form.mode * d & ((1 << form.mode) - 1); }

  // Calls `body(tap, pixels)` for each tap.
  MG_INLINE void read(const T* plane, auto body) const {
    for (int tap = 0; tap < count(); tap += 1 + reads_pairs) {
      const auto* const offsets = in_register(reads_pairs ? pairs_at[tap / 2] : at[tap]);
      if constexpr (reads_pairs) {
        const auto pairs = [&](int half) __attribute__((always_inline)) {
          return Vec<T>(collect<double>([&](int i) {
            double pair;
            std::memcpy(&pair, plane + offsets[i / 2 * 4 + 2 * half + i % 2], sizeof pair);
            return pair;
          }));
        };
        const Vec<T> a = pairs(0), b = pairs(1), first = unzip_quads<0>(a, b), second = unzip_quads<1>(a, b);
        for (int k = 0; k < 2; ++k) body(tap + k, is_read[tap + k] ? (is_first[k] ? first : second) : 0);
      } else {
        const Vec<T> pixels = collect<T>([&](int lane) { return plane[offsets[lane]]; });
        body(tap, is_read[tap] ? pixels : 0);
      }
    }
  }

  Form form;
  Neighbours<T> along[3];
  math::Lane<Mask<T>> at[most_taps][lanes<T>];
  Mask<T> is_read[most_taps];
  Vec<T> weights[most_taps];
  math::Lane<Mask<T>> pairs_at[2][lanes<T>];  // for each row, a pair inside it that has both neighbours
  Mask<T> is_first[2];                        // of that pair
};

// Calls `body(sample, first point, count, taps)` for each vector of points. Threads may share a sample if it `is_cut`.
template <class T, class Form>
void for_each_vector(const GridReading& how, Form form, const Sizes& sizes, const Tensor& grid, bool is_cut,
                     auto body) {
  const int64_t vectors = ceil_div(sizes.points, lanes<T>);
  const int64_t grain = grain_for(lanes<T> * (sizes.channels + 4) << form.mode * form.rank);
  parallel_for(sizes.shape[0] * vectors, is_cut ? grain : round_up(grain, vectors), [&](int64_t begin, int64_t end) {
    const GridReading reading = how;  // copies, which no store can change
    const Sizes own = sizes;
    const T* positions = grid.data<T>();
    for (int64_t i = begin, sample = begin / vectors, first = begin % vectors * lanes<T>; i < end; ++i) {
      const int64_t count = std::min<int64_t>(lanes<T>, own.points - first);
      const Taps<T, Form> taps(reading, form, own, positions + (sample * own.points + first) * form.rank, count);
      body(sample, first, count, taps);
      if ((first += count) == own.points) first = 0, ++sample;
    }
  });
}

template <class T, class Form>
void sample(const kernels::GridSample& job, Form form) {
  const Sizes sizes(job.in, job.grid);
  const T* const in = job.in.data<T>();
  T* const out = job.out.data<T>();
  for_each_vector<T>(
      job.how, form, sizes, job.grid, true, [&](int64_t n, int64_t first, int64_t count, const Taps<T, Form>& taps) {
        for (int64_t c = n * sizes.channels; c < (n + 1) * sizes.channels; ++c) {
          Vec<T> sum{};
          taps.read(in + c * sizes.plane, [&](int tap, Vec<T> pixels) { sum += pixels * taps.weights[tap]; });
          store_first(out + c * sizes.points + first, sum, count);
        }
      });
}

template <class T, class Form>
void sample_backward(const kernels::GridSampleBackward& job, Form form) {
  const Sizes sizes(job.in, job.grid);
  const T *const in = job.in.data<T>(), *const gradients = job.g.data<T>();
  T *const d_in = job.d_in.data<T>(), *const d_grid = job.d_grid.data<T>();
  for_each_vector<T>(
      job.how, form, sizes, job.grid, !d_in, [&](int64_t n, int64_t first, int64_t count, const Taps<T, Form>& taps) {
        if (d_in && first == 0) std::fill_n(d_in + n * sizes.channels * sizes.plane, sizes.channels * sizes.plane, T{});
        Vec<T> d_weights[most_taps];
        std::fill_n(d_weights, taps.count(), Vec<T>{});
        for (int64_t c = n * sizes.channels; c < (n + 1) * sizes.channels; ++c) {
          const Vec<T> g = load_partial(gradients + c * sizes.points + first, count);
          if (d_grid) taps.read(in + c * sizes.plane, [&](int tap, Vec<T> pixels) { d_weights[tap] += g * pixels; });
          for (int tap = 0; d_in && tap < taps.count(); ++tap) {
            T *const plane = d_in + c * sizes.plane, shares[lanes<T>];
            store<T>(shares, taps.is_read[tap] & first_lanes<T>(count) ? g * taps.weights[tap] : 0);
            for (int lane = 0; lane < lanes<T>; ++lane) plane[taps.at[tap][lane]] += shares[lane];
          }
        }
        for (int d = 0; d_grid && d < form.rank; ++d) {
          Vec<T> sum{};
          for (int tap = 0; form.mode != job.how.nearest && tap < taps.count(); ++tap) {
            Vec<T> term = d_weights[tap];
            for (int e = 0; e < form.rank; ++e)
              term *= (e == d ? taps.along[e].slopes : taps.along[e].weights)[taps.neighbour(tap, e)];
            sum += term;
          }
          for (int lane = 0; lane < count; ++lane)
            d_grid[(n * sizes.points + first + lane) * form.rank + d] = sum[lane];
        }
      });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const GridSample& job) {
  cpu::with_form(job.how, job.in, [&]<class T>(T, auto form) { cpu::sample<T>(job, form); });
}

template <>
void run<cpu::target>(const GridSampleBackward& job) {
  cpu::with_form(job.how, job.in, [&]<class T>(T, auto form) { cpu::sample_backward<T>(job, form); });
}

}  // namespace mg::kernels
