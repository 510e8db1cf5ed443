// An orthogonal matrix that is built from the identity, by reflections and then by rotations of neighbouring rows.
//
// Both treat each column alone. So it is kept in narrow strips of columns, and a thread takes one strip, which stays in
// its cache, through many of them.
#pragma once

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {

template <class T>
class Basis {
 public:
  // One of size 0 ignores all that it is told.
  explicit Basis(int64_t size)
      : n_(size),
        strips_(ceil_div(size, width)),
        capacity_(std::min<int64_t>(size, 64) * size),
        elements_(strips_ * size * width),
        rotations_(capacity_),
        sweeps_(capacity_) {}

  // Starts with reflection k = I + factors[k] v v^T for each k in turn, where v is row k of `vectors` from column
  // k + skipped on. Its earlier columns are zeros, and so are row n and factors[n].
  void start(const T* vectors, int64_t stride, const T* factors, int64_t skipped) {
    for_each_strip(n_ * n_, [=, n = n_](T* rows, int64_t first) {
      std::fill_n(rows, n * width, T{});
      for (int64_t i = first; i < std::min(n, first + width); ++i) rows[i * width + i - first] = 1;
      Vec<T> amounts[vectors_wide] = {};
      for (int64_t k = -1; k + skipped < n; ++k) {  // applies reflection k, and finds the amounts of the next
        const T *const v = vectors + std::max<int64_t>(k, 0) * stride, *const next = vectors + (k + 1) * stride;
        Vec<T> sums[vectors_wide] = {};
        for (int64_t i = std::max<int64_t>(k + skipped, 0); i < n; ++i) {
          const T weight = v[i], next_weight = next[i];
          unrolled<vectors_wide>([&](int j) {
            const Vec<T> x = load(rows + i * width + j * lanes<T>) + weight * amounts[j];
            store<T>(rows + i * width + j * lanes<T>, x);
            sums[j] += next_weight * x;
          });
        }
        unrolled<vectors_wide>([&](int j) { amounts[j] = factors[k + 1] * sums[j]; });
      }
    });
  }

  // Announces one call of `rotate` for each row from `low` to just before `high`.
  void begin_sweep(int64_t low, int64_t high) {
    if (n_ == 0) return;
    if (rotation_count_ + high - low > capacity_) catch_up();
    sweeps_[sweep_count_++] = {int32_t(low), int32_t(high), int32_t(rotation_count_)};
  }

  // Makes the sweep's next row c row + s below, and the one below it c below - s row.
  void rotate(double c, double s) {
    if (n_ > 0) rotations_[rotation_count_++] = {T(c), T(s)};
  }

  // Column k of `out` = row order[k], times signs[k] if those are given.
  // The cosine of a tiny angle rounds up to 1, so over many rotations the rows grow, which this undoes.
  void finish(T* out, const int32_t* order, const T* signs) {
    catch_up();
    const Scratch<T> scales(n_);
    for (int64_t k = 0; k < n_; ++k) {
      Vec<T> squares{};
      for (int64_t strip = 0; strip < strips_; ++strip) {
        const T* const row = &elements_[(strip * n_ + order[k]) * width];
        unrolled<vectors_wide>([&](int j) { squares += load(row + j * lanes<T>) * load(row + j * lanes<T>); });
      }
      scales[k] = (signs ? signs[k] : 1) * (3 - sum_lanes(squares)) / 2;
    }
    for_each_strip(8 * n_, [=, n = n_, scale = scales.data()](T* rows, int64_t first) {
      for (int64_t j = 0; j < std::min(width, n - first); ++j)
        for (int64_t k = 0; k < n; ++k) out[(first + j) * n + k] = rows[order[k] * width + j] * scale[k];
    });
  }

 private:
  static constexpr int vectors_wide = 4;
  static constexpr int64_t width = vectors_wide * lanes<T>;

  struct Rotation {
    T c, s;
  };
  struct Sweep {
    int32_t low, high, first_rotation;
  };

  // `steps` is about how many times the body visits a row.
  void for_each_strip(int64_t steps, auto body) {
    parallel_for(strips_, grain_for(steps * width / 2), [&](int64_t begin, int64_t end) {
      for (int64_t strip = begin; strip < end; ++strip) body(&elements_[strip * n_ * width], strip * width);
    });
  }

  // Rotates rows `low` to `high`.
  MG_INLINE static void rotate_rows(T* rows, int64_t low, int64_t high, const Rotation* rotation) {
    T* row = rows + low * width;
    Vec<T> carried[vectors_wide];
    unrolled<vectors_wide>([&](int j) { carried[j] = load(row + j * lanes<T>); });
    for (; row < rows + high * width; row += width, ++rotation) {
      const Vec<T> cosine = broadcast(rotation->c), sine = broadcast(rotation->s);
      unrolled<vectors_wide>([&](int j) {
        const Vec<T> below = load(row + width + j * lanes<T>);
        store<T>(row + j * lanes<T>, cosine * carried[j] + sine * below);
        carried[j] = -sine * carried[j] + cosine * below;
      });
    }
    unrolled<vectors_wide>([&](int j) { store<T>(row + j * lanes<T>, carried[j]); });
  }

  // A sweep need only stay one row behind the last, so all of them cross one band of rows before the next.
  void catch_up() {
    constexpr int64_t band = 20480 / sizeof(T) / width;  // fits in the nearest cache
    for_each_strip(rotation_count_, [this](T* rows, int64_t) {
      for (int64_t top = 0; top < n_ + sweep_count_; top += band) {
        for (int64_t s = std::max<int64_t>(top - n_, 0); s < std::min(sweep_count_, top + band); ++s) {
          const Sweep sweep = sweeps_[s];
          const int64_t low = std::max<int64_t>(sweep.low, top - s),
                        high = std::min<int64_t>(sweep.high, top + band - s);
          if (low < high) rotate_rows(rows, low, high, &rotations_[sweep.first_rotation + low - sweep.low]);
        }
      }
    });
    rotation_count_ = sweep_count_ = 0;
  }

  const int64_t n_, strips_, capacity_;
  const Scratch<T> elements_;  // [strip, row, column]
  const Scratch<Rotation> rotations_;
  const Scratch<Sweep> sweeps_;
  int64_t rotation_count_ = 0, sweep_count_ = 0;
};

}  // namespace mg::cpu::inline MG_TARGET
