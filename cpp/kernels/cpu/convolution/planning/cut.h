// Chooses the patches of a convolution, and its algorithm, by estimating the cycles that each choice would take.
#pragma once

#include "kernels/cpu/convolution/planning/plan.h"

namespace mg::cpu {

// One axis, seen from the target.
struct ConvolutionAxis : kernels::Sliding {
  bool is_transposed;

  int64_t source_size() const { return is_transposed ? out : in; }
  int64_t target_size() const { return is_transposed ? in : out; }

  // Which targets meet which taps repeats with this period, so bands start at its multiples.
  int64_t period() const { return is_transposed ? stride : 1; }
};

struct AxisCut {
  int64_t extent, bands;  // targets in a band; bands in an image
  bool skips_padding;     // only with one band, because all lanes must use the same taps
};

struct ConvolutionCut {
  bool is_winograd;
  AxisCut rows, columns;
  int64_t slabs, channel_block;
  ConvolutionParts parts;
  double cycles;
};

ConvolutionCut choose_cut(const ConvolutionShape& shape, Pass pass, int lanes, bool allows_winograd);

}  // namespace mg::cpu
