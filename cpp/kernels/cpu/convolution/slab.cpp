#include "kernels/cpu/convolution/slab.h"

#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {

namespace {

// A slab's many short runs defeat the processor's own prefetcher, so each move asks for the same place in the next
// channel. This is only a hint, and any address is safe.
MG_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

// block[lane] = the vector at data[start + origins[lane]], with zeros for what is outside [0, size).
template <class T>
[[gnu::noinline]] void load_clipped(const T* data, int64_t size, int64_t start, const int64_t* origins, Vec<T>* block) {
#pragma GCC unroll 1
  for (int lane = 0; lane < lanes<T>; ++lane) {
    const int64_t offset = start + origins[lane], count = std::clamp<int64_t>(size - offset, 0, lanes<T>);
    block[lane] = load_partial(data + offset, offset < 0 ? 0 : count);
    for (int64_t i = -offset; offset < 0 && i < count; ++i) block[lane][i] = data[offset + i];
  }
}

}  // namespace

template <class T>
SlabPlace<T>::SlabPlace(const ConvolutionShape& shape, const ConvolutionPlan& plan, const PatchLayout& layout,
                        int64_t slab)
    : layout(layout), plane(layout.rows.size * layout.columns.size) {
  const int64_t bands = plan.row_bands * plan.column_bands, image_size = shape.groups * layout.channels * plane;
  numel = shape.batch * image_size;
  used_lanes = int(std::min<int64_t>(lanes<T>, shape.batch * bands - slab * lanes<T>));
  for (int lane = 0; lane < lanes<T>; ++lane) {
    const int64_t patch = slab * lanes<T> + std::min(lane, used_lanes - 1), band = patch % bands;
    top[lane] = band / plan.column_bands * layout.rows.step;
    left[lane] = band % plan.column_bands * layout.columns.step;
    origins[lane] = patch / bands * image_size + top[lane] * layout.columns.size + left[lane];
  }
}

template <class T>
SlabReader<T>::SlabReader(const ConvolutionShape& shape, const ConvolutionPlan& plan, const PatchLayout& layout,
                          int64_t slab, const T* tensor)
    : SlabPlace<T>(shape, plan, layout, slab),
      tensor_(tensor),
      lowest_(std::ranges::min(this->origins)),
      highest_(std::ranges::max(this->origins)),
      borders_(layout.rows.cells() + layout.columns.cells() + 1) {
  const int64_t height = layout.rows.cells(), width = layout.columns.cells();
  find_borders(layout.rows, this->top, width * lanes<T>, lanes<T>, width);
  find_borders(layout.columns, this->left, lanes<T>, width * lanes<T>, height);
  if (this->used_lanes < lanes<T>)
    borders_[border_count_++] = {first_lanes<T>(this->used_lanes), 0, lanes<T>, height * width};
}

template <class T>
void SlabReader<T>::find_borders(const PatchAxis& axis, const int64_t* shifts, int64_t spacing, int64_t step,
                                 int64_t count) {
  const auto [least, most] = std::minmax_element(shifts, shifts + lanes<T>);
  for (int64_t i = 0; i < axis.cells(); ++i) {
    const int64_t position = axis.positions[i];
    if (position + *least >= 0 && position + *most < axis.size) continue;
    Border& border = borders_[border_count_++] = {Mask<T>{}, i * spacing, step, count};
    for (int lane = 0; lane < lanes<T>; ++lane)
      border.is_inside[lane] = -(uint64_t(position + shifts[lane]) < uint64_t(axis.size));
  }
}

// Whole vectors are read even where they run over a patch's edge, as long as they stay inside the tensor. What does
// not belong is cleared afterwards.
template <class T>
void SlabReader<T>::read(int64_t first_channel, int64_t count, T* cells) const {
  const PatchLayout& layout = this->layout;
  const int64_t plane = this->plane, earliest = -lowest_, latest = this->numel - lanes<T> - highest_;
  for (int64_t channel = first_channel; channel < first_channel + count; ++channel, cells += layout.pitch) {
    const int32_t* destinations = layout.block_cells.data();
    for (const int64_t block_start : layout.block_starts) {
      const int64_t start = channel * plane + block_start;
      Vec<T> block[lanes<T>];
      if (start >= earliest && start <= latest) [[likely]] {
        const T* from = in_register(tensor_ + start);
#pragma GCC unroll 16
        for (int lane = 0; lane < lanes<T>; ++lane) {
          block[lane] = load(from + this->origins[lane]);
          prefetch(from + plane + this->origins[lane]);
        }
      } else {
        Vec<T> clipped[lanes<T>];
        load_clipped(tensor_, this->numel, start, this->origins, clipped);
#pragma GCC unroll 16
        for (int lane = 0; lane < lanes<T>; ++lane) block[lane] = clipped[lane];
      }
      transpose(block);
#pragma GCC unroll 16
      for (int i = 0; i < lanes<T>; ++i) store(cells + destinations[i], block[i]);
      destinations += lanes<T>;
    }
    for (int64_t i = 0; i < border_count_; ++i) {
      const auto [is_inside, first, step, length] = borders_[i];
      for (T *cell = cells + first, *end = cell + length * step; cell != end; cell += step)
        store(cell, Vec<T>(Mask<T>(load(cell)) & is_inside));
    }
  }
}

template <class T>
SlabWriter<T>::SlabWriter(const ConvolutionShape& shape, const ConvolutionPlan& plan, int64_t slab, T* tensor)
    : SlabPlace<T>(shape, plan, plan.target, slab), tensor_(tensor) {
  const PatchAxis &rows = plan.target.rows, &columns = plan.target.columns;
  const bool is_whole = columns.cells() == columns.size;
  runs_ = is_whole ? 1 : rows.cells(), run_length_ = rows.cells() * columns.cells() / runs_;
  for (int lane = 0; lane < lanes<T>; ++lane) {
    const int64_t height = std::min(rows.cells(), rows.size - this->top[lane]);
    const int64_t width = std::min(columns.cells(), columns.size - this->left[lane]);
    lane_runs_[lane] = lane >= this->used_lanes ? 0 : is_whole ? 1 : height;
    lane_lengths_[lane] = is_whole ? height * width : width;
  }
  common_runs_ = std::ranges::min(lane_runs_), common_length_ = std::ranges::min(lane_lengths_);
}

template <class T>
void SlabWriter<T>::write(int64_t first_channel, int64_t count, const T* cells) const {
  const int64_t length = run_length_, plane = this->plane;
  for (int64_t channel = first_channel; channel < first_channel + count; ++channel, cells += this->layout.pitch) {
    for (int64_t run = 0; run < runs_; ++run) {
      T* to = tensor_ + channel * plane + run * this->layout.columns.size;
      const T* from = cells + run * length * lanes<T>;
      const int64_t common = run < common_runs_ ? common_length_ : 0;
      for (int64_t next = 0; next < length; next += lanes<T>) {
        const int64_t i = std::max<int64_t>(0, std::min(next, length - lanes<T>));  // the last block overlaps
        Vec<T> block[lanes<T>];
#pragma GCC unroll 16
        for (int j = 0; j < lanes<T>; ++j) block[j] = load(from + (i + j) * lanes<T>);
        transpose(block);
        T* const at = in_register(to + i);
        if (i + lanes<T> <= common) [[likely]] {
#pragma GCC unroll 16
          for (int lane = 0; lane < lanes<T>; ++lane) {
            store(at + this->origins[lane], block[lane]);
            prefetch(at + plane + this->origins[lane]);
          }
        } else {
#pragma GCC unroll 16
          for (int lane = 0; lane < lanes<T>; ++lane)
            if (run < lane_runs_[lane] && i < lane_lengths_[lane])
              store_first(at + this->origins[lane], block[lane], lane_lengths_[lane] - i);
        }
      }
    }
  }
}

template <class T>
T sum_cells(const T* cells, int64_t count) {
  Vec<T> sums[4] = {};
  for (; count >= 4; count -= 4, cells += 4 * lanes<T>)
    for (int i = 0; i < 4; ++i) sums[i] += load(cells + i * lanes<T>);
  for (; count > 0; --count, cells += lanes<T>) sums[0] += load(cells);
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template class SlabReader<float>;
template class SlabReader<double>;
template class SlabWriter<float>;
template class SlabWriter<double>;
template float sum_cells(const float*, int64_t);
template double sum_cells(const double*, int64_t);

}  // namespace mg::cpu::inline MG_TARGET
