// Moves patches of images between a tensor and the lanes of a slab. planning/plan.h describes the layout.
#pragma once

#include "kernels/cpu/convolution/planning/plan.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/simd.h"

namespace mg::cpu::inline MG_TARGET {

// Where the patches of one slab lie in one tensor.
template <class T>
struct SlabPlace {
  SlabPlace(const ConvolutionShape& shape, const ConvolutionPlan& plan, const PatchLayout& layout, int64_t slab);

  const PatchLayout& layout;
  int64_t plane, numel;
  int used_lanes;                         // the last slab may not be full
  int64_t top[lanes<T>], left[lanes<T>];  // the shift of each lane's patch within its image
  int64_t origins[lanes<T>];              // the same as an offset in the tensor, in channel 0
};

template <class T>
class SlabReader : SlabPlace<T> {
 public:
  SlabReader(const ConvolutionShape& shape, const ConvolutionPlan& plan, const PatchLayout& layout, int64_t slab,
             const T* tensor);

  // Fills `count` channels of `cells`. Padding and unused lanes get zeros.
  void read(int64_t first_channel, int64_t count, T* cells) const;

 private:
  // A row or a column of cells that is outside the image in some lanes.
  struct Border {
    Mask<T> is_inside;
    int64_t first, step, count;
  };

  void find_borders(const PatchAxis& axis, const int64_t* shifts, int64_t spacing, int64_t step, int64_t count);

  const T* tensor_;
  int64_t lowest_, highest_;  // of the origins
  Scratch<Border> borders_;
  int64_t border_count_ = 0;
};

// Only for the target's layout.
template <class T>
class SlabWriter : SlabPlace<T> {
 public:
  SlabWriter(const ConvolutionShape& shape, const ConvolutionPlan& plan, int64_t slab, T* tensor);

  // `cells` must have room for `overread` more elements after the last channel.
  void write(int64_t first_channel, int64_t count, const T* cells) const;
  static constexpr int64_t overread = lanes<T> * lanes<T>;

 private:
  // A patch is written in runs of consecutive elements: one for each row, or just one if its rows are whole.
  T* tensor_;
  int64_t runs_, run_length_;
  int64_t lane_runs_[lanes<T>], lane_lengths_[lanes<T>];  // how much of that is inside the image
  int64_t common_runs_, common_length_;                   // in all lanes
};

// The sum of all lanes of `count` cells.
template <class T>
T sum_cells(const T* cells, int64_t count);

}  // namespace mg::cpu::inline MG_TARGET
