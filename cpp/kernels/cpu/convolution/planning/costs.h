// What the steps of a convolution cost. They only choose among plans, so a poor value loses speed and never a result,
// though another plan may round differently. tools/measure_convolution_costs.py measures how well each suits a machine.
#pragma once

namespace mg::cpu {

// X(name, value, unit)
// clang-format off
#define MG_CONVOLUTION_COSTS(X) \
  X(multiply_cycles, 0.5, "cycles to multiply and add a vector") \
  X(move_cycles, 2.5, "cycles to move a vector into or out of a slab") \
  X(far_move_cycles, 0.5, "more cycles for that, if one channel crowds the first-level cache") \
  X(short_row_cycles, 2, "cycles for each lane of each row that is not whole") \
  X(channel_cycles, 60, "cycles to start moving a channel") \
  X(total_cycles, 3, "cycles to sum the lanes of a vector") \
  X(near_weight_cycles, 0.15, "cycles to fetch a weight from the second-level cache") \
  X(far_weight_cycles, 0.5, "cycles to fetch one from beyond it") \
  X(slab_cycles, 500, "cycles to start a slab") \
  X(winograd_point_cycles, 100, "cycles to start the products at one of a tile's 36 points") \
  X(winograd_tile_cycles, 130, "cycles to transform one channel of a tile") \
  X(winograd_window_cycles, 200, "cycles to transform a vector of windows of weights") \
  X(near_vectors, 1024, "vectors in the first-level cache") \
  X(far_vectors, 8192, "vectors in half of the second-level cache") \
  X(crowding, 0.15, "share of time added by each doubling beyond that") \
  X(tile_weights, 576, "weights of one channel that a tile keeps in the first-level cache") \
  X(moving_multiplications, 32, "multiplications that take as long as moving a pixel") \
  X(partial_sum_pixels, 64, "vectors of pixels that pay for another copy of the weight's gradient") \
  X(winograd_partial_sum_pixels, 256, "the same, for Winograd's larger copy") \
  X(part_channels, 32, "channels of the target that pay for reading the source again") \
  X(skipping_share, 0.96, "share of useful multiplications below which padding is skipped") \
  X(many_core_weight, 0.02, "share of the estimate that is for 16 threads, and not for 2")
// clang-format on

struct ConvolutionCosts {
#define X(name, value, unit) double name = value;
  MG_CONVOLUTION_COSTS(X)
#undef X
  int version = 0;  // rises with each change, which outdates the plans
};

inline ConvolutionCosts convolution_costs;

}  // namespace mg::cpu
