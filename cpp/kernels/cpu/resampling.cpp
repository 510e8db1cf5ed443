#include "kernels/resampling.h"

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

// The matrix has `count` rows of `length` elements, of which `taps` are not zero.
template <class T>
struct Band {
  const int64_t* pixels;
  const T* weights;
  int64_t taps, count, length;

  int64_t pixel(int64_t t, int64_t j) const { return std::clamp<int64_t>(pixels[t * count + j], 0, length - 1); }
  T weight(int64_t t, int64_t j) const { return weights[t * count + j]; }
};

// Along an inner dimension each pixel is a run of `width` elements, which are scaled as vectors.
template <bool is_transposed, class T>
void resample_runs(const Band<T> band, const T* in, T* out, int64_t width) {
  for (int64_t j = 0; j < band.count; ++j) {
    for (int64_t t = 0; t < band.taps; ++t) {
      const T weight = band.weight(t, j);
      const T* __restrict from = in + (is_transposed ? j : band.pixel(t, j)) * width;
      T* __restrict to = out + (is_transposed ? band.pixel(t, j) : j) * width;
      if (!is_transposed && t == 0)
        for (int64_t b = 0; b < width; ++b) to[b] = weight * from[b];
      else
        for (int64_t b = 0; b < width; ++b) to[b] += weight * from[b];
    }
  }
}

// Along the last dimension, several rows go together: they share each tap, and their sums do not wait for each other.
template <bool is_transposed, int rows, class T>
void resample_rows(const Band<T> band, const T* __restrict in, T* __restrict out) {
  for (int64_t j = 0; j < band.count; ++j) {
    T values[rows];
    for (int r = 0; r < rows; ++r) values[r] = is_transposed ? in[r * band.count + j] : 0;
    for (int64_t t = 0; t < band.taps; ++t) {
      const int64_t pixel = band.pixel(t, j);
      const T weight = band.weight(t, j);
      for (int r = 0; r < rows; ++r) {
        if constexpr (is_transposed) out[r * band.length + pixel] += weight * values[r];
        if constexpr (!is_transposed) values[r] += weight * in[r * band.length + pixel];
      }
    }
    if constexpr (!is_transposed)
      for (int r = 0; r < rows; ++r) out[r * band.count + j] = values[r];
  }
}

template <bool is_transposed, class T>
void resample(const kernels::Resample& kernel) {
  constexpr int64_t group = 8;  // of rows; chunks hold whole groups, so each row takes the same path on any thread
  const Band<T> band{kernel.pixels.data<int64_t>(), kernel.weights.data<T>(), kernel.pixels.size(0),
                     kernel.pixels.size(1), (is_transposed ? kernel.out : kernel.in).size(1)};
  const int64_t slices = kernel.in.size(0), width = kernel.in.size(2), per_group = width == 1 ? group : 1;
  const int64_t in_size = kernel.in.size(1) * width, out_size = kernel.out.size(1) * width;
  const int64_t grain = grain_for(per_group * band.taps * band.count * width);
  parallel_for((slices + per_group - 1) / per_group, grain, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * per_group; first < end * per_group; first += per_group) {
      const int64_t rows = std::min(per_group, slices - first);
      const T* in = kernel.in.data<T>() + first * in_size;
      T* out = kernel.out.data<T>() + first * out_size;
      if (is_transposed) std::fill_n(out, rows * out_size, T(0));
      if (width > 1)
        resample_runs<is_transposed>(band, in, out, width);
      else if (rows == group)
        resample_rows<is_transposed, group>(band, in, out);
      else
        for (int64_t r = 0; r < rows; ++r) resample_rows<is_transposed, 1>(band, in + r * in_size, out + r * out_size);
    }
  });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const Resample& kernel) {
  with_float_type(kernel.in.dtype(), [&]<class T>(T) {
    kernel.is_transposed ? cpu::resample<true, T>(kernel) : cpu::resample<false, T>(kernel);
  });
}

}  // namespace mg::kernels
