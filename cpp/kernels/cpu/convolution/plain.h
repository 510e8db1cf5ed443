// Convolution as its definition reads. Start here: the other files of this folder compute the same sums faster, and the
// tests hold them to these.
//
//   direct.cpp    any convolution, a vector of image patches at a time; it also chooses among the paths
//   winograd.cpp  3x3 windows with fewer multiplications, if the user allows it
//   slab.cpp      moves patches into and out of vector lanes
//   planning/     chooses the patches for each shape, by the costs in costs.h
#pragma once

#include "kernels/convolution.h"

namespace mg::cpu {

// Calls term(x, w, y) for each product input[x] * weight[w] that is a part of output[y].
void for_each_term(const kernels::ConvolutionShape& s, auto term) {
  for (int64_t image = 0; image < s.batch * s.groups; ++image)  // one group of channels of one image
    for (int64_t out = 0; out < s.out_channels; ++out)
      for (int64_t in = 0; in < s.in_channels; ++in) {
        const int64_t window = ((image % s.groups * s.out_channels + out) * s.in_channels + in) * s.taps();
        for (int64_t pixel = 0; pixel < s.rows.out * s.columns.out; ++pixel)
          for (int64_t tap = 0; tap < s.taps(); ++tap) {
            const int64_t row = s.rows.position(pixel / s.columns.out, tap / s.columns.taps);
            const int64_t column = s.columns.position(pixel % s.columns.out, tap % s.columns.taps);
            if (row < 0 || row >= s.rows.in || column < 0 || column >= s.columns.in) continue;  // padding
            term(((image * s.in_channels + in) * s.rows.in + row) * s.columns.in + column, window + tap,
                 (image * s.out_channels + out) * s.rows.out * s.columns.out + pixel);
          }
      }
}

template <class T>
void convolve_plainly(const kernels::Convolve& kernel) {
  const T *source = kernel.source.data<T>(), *weight = kernel.weight.data<T>(), *bias = kernel.bias.data<T>();
  T* target = kernel.target.data<T>();
  const kernels::ConvolutionShape& s = kernel.shape;
  const int64_t channels = s.groups * (kernel.is_transposed ? s.in_channels : s.out_channels);
  const int64_t pixels = kernel.target.numel() / (s.batch * channels);
  for (int64_t i = 0; i < kernel.target.numel(); ++i) target[i] = bias ? bias[i / pixels % channels] : 0;
  if (kernel.is_transposed)
    for_each_term(s, [=](int64_t x, int64_t w, int64_t y) { target[x] += weight[w] * source[y]; });
  else
    for_each_term(s, [=](int64_t x, int64_t w, int64_t y) { target[y] += weight[w] * source[x]; });
}

template <class T>
void correlate_plainly(const kernels::ConvolutionWeightGradient& kernel) {
  const T *input = kernel.input.data<T>(), *g = kernel.grad_output.data<T>();
  T *grad_weight = kernel.grad_weight.data<T>(), *grad_bias = kernel.grad_bias.data<T>();
  const kernels::ConvolutionShape& s = kernel.shape;
  std::fill_n(grad_weight, s.weights(), T{});
  for_each_term(s, [=](int64_t x, int64_t w, int64_t y) { grad_weight[w] += input[x] * g[y]; });
  if (!grad_bias) return;
  const int64_t channels = s.groups * s.out_channels, pixels = s.rows.out * s.columns.out;
  std::fill_n(grad_bias, channels, T{});
  for (int64_t y = 0; y < kernel.grad_output.numel(); ++y) grad_bias[y / pixels % channels] += g[y];
}

// For tests and for reading along in a debugger. It is very slow.
inline bool convolves_plainly = false;

}  // namespace mg::cpu
