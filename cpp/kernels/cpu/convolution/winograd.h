// Winograd's convolution for 3x3 windows, which needs a quarter of the multiplications.
#pragma once

#include "kernels/cpu/convolution/planning/plan.h"
#include "kernels/cpu/simd.h"

namespace mg::cpu::inline MG_TARGET {

// These return false if a result is not finite. The algorithm spreads an infinity or a NaN over a whole tile, so the
// caller then computes directly.
template <class T>
bool winograd_convolve(const kernels::Convolve& kernel, const ConvolutionPlan& plan);

template <class T>
bool winograd_weight_gradient(const kernels::ConvolutionWeightGradient& kernel, const ConvolutionPlan& plan);

}  // namespace mg::cpu::inline MG_TARGET
