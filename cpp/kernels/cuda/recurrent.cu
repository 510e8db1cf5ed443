// Recurrent cells along whole sequences. While the weights are small, one block takes a sequence through all its steps
// and keeps them near at hand. Otherwise each step is a matrix product and one launch for the cell.
#include "kernels/recurrent.h"

#include "kernels/cuda/products.cuh"
#include "kernels/cuda/threads.cuh"
#include "kernels/elementwise.h"
#include "kernels/math.h"

namespace mg::cuda {
namespace {

using Step = kernels::Sequences::Step;

constexpr int team_size = 512, columns_each = 4, widest = team_size * columns_each, steps_per_launch = 128;

struct Functions {
  template <class T>
  MG_INLINE static T sigmoid(T x) {
    return math::sigmoid(x);
  }
  template <class T>
  MG_INLINE static T tanh(T x) {
    return math::tanh(x);
  }
  template <class T>
  MG_INLINE static T relu(T x) {
    return math::maximum(x, T{});
  }
};

// One step of one unit of one sequence. `load` fetches what does not depend on the step before.
template <class T, class Cell>
struct Forward {
  const T *x, *bias;
  T *h, *c, *output, *previous, *kept;
  int64_t hidden;

  struct Inputs {
    T x[Cell::gate_count], bias[Cell::gate_count], h, c;
  };

  __device__ Inputs load(int64_t sequence, int64_t row, int64_t unit) const {
    Inputs inputs;
    for (int g = 0; g < Cell::gate_count; ++g) {
      inputs.x[g] = x[(row * Cell::gate_count + g) * hidden + unit];
      inputs.bias[g] = bias ? bias[g * hidden + unit] : 0;
    }
    inputs.h = h[sequence * hidden + unit], inputs.c = c ? c[sequence * hidden + unit] : 0;
    return inputs;
  }

  // `product(i)` is element i of W_hh h. Returns the new h.
  template <class Product>
  __device__ T step(Inputs inputs, int64_t sequence, int64_t row, int64_t unit, const Product& product) const {
    T z[Cell::gate_count], keep[Cell::kept_count];
    for (int g = 0; g < Cell::gate_count; ++g) z[g] = product(g * hidden + unit) + inputs.bias[g];
    if (previous) previous[row * hidden + unit] = inputs.h;
    Cell::template forward<Functions>(inputs.x, z, inputs.h, inputs.c, keep);
    output[row * hidden + unit] = h[sequence * hidden + unit] = inputs.h;
    if (c) c[sequence * hidden + unit] = inputs.c;
    for (int k = 0; k < Cell::kept_count; ++k)
      if (kept) kept[(row * Cell::kept_count + k) * hidden + unit] = keep[k];
    return inputs.h;
  }
};

template <class T, class Cell>
struct Backward {
  const T *kept, *d_output;
  T *dh, *dc, *dx, *dz;
  int64_t hidden;

  struct Inputs {
    T kept[Cell::kept_count], d_output;
  };

  __device__ Inputs load(int64_t row, int64_t unit) const {
    Inputs inputs;
    for (int k = 0; k < Cell::kept_count; ++k) inputs.kept[k] = kept[(row * Cell::kept_count + k) * hidden + unit];
    inputs.d_output = d_output ? d_output[row * hidden + unit] : 0;
    return inputs;
  }

  // Turns the gradients of the new states into those of the old, but for the path through z, whose own go to `copy`
  // too.
  __device__ void step(const Inputs& inputs, int64_t row, int64_t unit, T& of_h, T& of_c, T* copy) const {
    T of_x[Cell::gate_count], of_z[Cell::gate_count];
    of_h += inputs.d_output;
    Cell::backward(inputs.kept, of_h, of_c, of_x, of_z);
    for (int g = 0; g < Cell::gate_count; ++g) {
      const int64_t place = (row * Cell::gate_count + g) * hidden + unit;
      dx[place] = of_x[g];
      if (!Cell::adds_terms) dz[place] = of_z[g];
      if (copy) copy[g * hidden + unit] = of_z[g];
    }
  }
};

// A matrix [depth, width] by which a block multiplies one vector after another. A thread has a few columns of a slice
// of the rows, and keeps the first of them in registers.
template <class T>
class HeldMatrix {
 public:
  __device__ HeldMatrix(const T* data, int depth, int width) : data_(data), depth_(depth), width_(width) {
    spacing_ = (width + columns_each - 1) / columns_each;
    slices_ = std::min(team_size / spacing_, 16), slice_ = threadIdx.x / spacing_;
    first_column_ = threadIdx.x % spacing_ * columns_each;
    if (slice_ >= slices_) depth_ = 0;
#pragma unroll
    for (int r = 0; r < held_rows; ++r)
#pragma unroll
      for (int c = 0; c < columns_each; ++c) held_[r][c] = row(r) < depth_ ? data[row(r) * width + column(c)] : 0;
  }

  // Leaves each slice's share of the product in shared memory, and waits for all of them.
  __device__ void multiply(const T* vector, T* shares) const {
    T totals[columns_each] = {};
#pragma unroll
    for (int r = 0; r < held_rows; ++r) {
      const T factor = row(r) < depth_ ? vector[row(r)] : 0;
#pragma unroll
      for (int c = 0; c < columns_each; ++c) totals[c] += factor * held_[r][c];
    }
    using Columns = Pack<T, columns_each>;
    if (width_ % columns_each == 0 && uintptr_t(data_) % alignof(Columns) == 0) {
      const Columns* next = reinterpret_cast<const Columns*>(data_ + row(held_rows) * width_ + first_column_);
#pragma unroll 8
      for (int i = row(held_rows); i < depth_; i += slices_, next += slices_ * spacing_) {
        const Columns weights = *next;
#pragma unroll
        for (int c = 0; c < columns_each; ++c) totals[c] += vector[i] * weights[c];
      }
    } else {
      for (int i = row(held_rows); i < depth_; i += slices_)
#pragma unroll
        for (int c = 0; c < columns_each; ++c) totals[c] += vector[i] * data_[i * width_ + column(c)];
    }
#pragma unroll
    for (int c = 0; c < columns_each; ++c)
      if (depth_ > 0 && first_column_ + c < width_) shares[slice_ * width_ + column(c)] = totals[c];
    __syncthreads();
  }

  __device__ T element(const T* shares, int i) const {
    T total = 0;
#pragma unroll 4
    for (int slice = 0; slice < slices_; ++slice) total += shares[slice * width_ + i];
    return total;
  }

 private:
  static constexpr int held_rows = 64 / sizeof(T);

  __device__ int row(int r) const { return slice_ + r * slices_; }
  __device__ int column(int c) const { return std::min(first_column_ + c, width_ - 1); }

  const T* data_;
  int depth_, width_, spacing_, slices_, slice_, first_column_;
  T held_[held_rows][columns_each];
};

// Steps that travel with a launch's arguments.
struct SomeSteps {
  Step steps[steps_per_launch];
  int64_t row_step;
  int count;
};

template <class T, class Cell>
struct ForwardSequence {
  static constexpr int threads = team_size, resident_blocks = 1;
  Forward<T, Cell> cell;
  const T* weight;  // transposed: [H, G H]
  SomeSteps some;

  __device__ void operator()(int sequence) const {
    __shared__ T state[team_size], shares[widest];
    const int hidden = int(cell.hidden), unit = threadIdx.x;
    const HeldMatrix<T> matrix(weight, hidden, Cell::gate_count * hidden);
    if (unit < hidden) state[unit] = cell.h[sequence * cell.hidden + unit];
    for (int t = 0; t < some.count; ++t) {
      if (sequence >= some.steps[t].count) continue;
      const int64_t row = some.steps[t].first_row + sequence * some.row_step;
      typename Forward<T, Cell>::Inputs inputs{};
      if (unit < hidden) inputs = cell.load(sequence, row, unit);
      __syncthreads();
      matrix.multiply(state, shares);
      if (unit < hidden)
        state[unit] = cell.step(inputs, sequence, row, unit, [&](int64_t i) { return matrix.element(shares, int(i)); });
    }
  }
};

template <class T, class Cell>
struct BackwardSequence {
  static constexpr int threads = team_size, resident_blocks = 1;
  Backward<T, Cell> cell;
  const T* weight;
  SomeSteps some;

  __device__ void operator()(int sequence) const {
    __shared__ T dz[widest], shares[widest];
    const int hidden = int(cell.hidden), unit = threadIdx.x;
    const int64_t place = sequence * cell.hidden + unit;
    const HeldMatrix<T> matrix(weight, Cell::gate_count * hidden, hidden);
    T dh = unit < hidden ? cell.dh[place] : 0, dc = unit < hidden && cell.dc ? cell.dc[place] : 0;
    const auto row_of = [&](int t) { return some.steps[t].first_row + sequence * some.row_step; };
    const auto load = [&](int t) {
      const bool is_needed = t < some.count && unit < hidden && sequence < some.steps[t].count;
      return is_needed ? cell.load(row_of(t), unit) : typename Backward<T, Cell>::Inputs{};
    };
    auto inputs = load(0);
    for (int t = 0; t < some.count; ++t) {
      const bool is_active = sequence < some.steps[t].count;
      if (is_active && unit < hidden) cell.step(inputs, row_of(t), unit, dh, dc, dz);
      inputs = load(t + 1);
      if (!is_active) continue;
      __syncthreads();
      matrix.multiply(dz, shares);
      if (unit < hidden) dh += matrix.element(shares, unit);
    }
    if (unit < hidden) cell.dh[place] = dh;
    if (unit < hidden && cell.dc) cell.dc[place] = dc;
  }
};

// Every block reads all the weights at every step, so large weights or batches are better served by products.
bool suits_blocks(const Tensor& weight, int64_t batch) {
  constexpr int64_t most_bytes_per_step = 1 << 20;
  return weight.size(1) <= team_size && ceil_div(batch, enough_blocks / 2) * weight.bytes() <= most_bytes_per_step;
}

template <class Kernel>
void run_sequences(Kernel kernel, const std::vector<Step>& steps, int64_t row_step, int64_t batch) {
  for (size_t first = 0; first < steps.size(); first += steps_per_launch) {
    kernel.some.count = int(std::min<size_t>(steps.size() - first, steps_per_launch)), kernel.some.row_step = row_step;
    std::copy_n(steps.begin() + first, kernel.some.count, kernel.some.steps);
    for_each_block(batch, kernel);
  }
}

// Makes the first `rows` rows of `room` a * b.
void multiply_into(const Tensor& room, int64_t rows, int64_t depth, const kernels::Matrices& a,
                   const kernels::Matrices& b) {
  const Shape shape{rows, room.size(1)};
  const Tensor out = room.alias({shape, contiguous_strides(shape)});
  kernels::run_on(Device::cuda, kernels::MatrixProduct{{}, rows, shape[1], depth, a, b, {}, out});
}

template <class T, class Cell>
void forward_as(const kernels::Recurrence& job) {
  const int64_t batch = job.h.size(0), hidden = job.h.size(1), width = job.weight.size(0);
  const Forward<T, Cell> cell{data<T>(job.x),      data<T>(job.bias),     data<T>(job.h),    data<T>(job.c),
                              data<T>(job.output), data<T>(job.previous), data<T>(job.kept), hidden};
  const int64_t row_step = job.sequences.row_step;
  if (batch == 0) return;
  if (suits_blocks(job.weight, batch)) {
    const Tensor transposed = empty_as(job.weight, {hidden, width});
    kernels::run_on(Device::cuda, kernels::Copy{{hidden, width}, {transposed, {width, 1}}, {job.weight, {1, hidden}}});
    return run_sequences(ForwardSequence<T, Cell>{cell, data<T>(transposed)}, job.sequences.steps, row_step, batch);
  }
  const Tensor room = empty_as(job.h, {batch, width});
  const T* z = data<T>(room);
  for (const Step step : job.sequences.steps) {
    multiply_into(room, step.count, hidden, {job.h, hidden, 1}, {job.weight, 1, hidden});
    for_each(step.count * hidden, [=] __device__(int64_t sequence) {
      const int64_t unit = pop_digit(sequence, hidden), row = step.first_row + sequence * row_step;
      cell.step(cell.load(sequence, row, unit), sequence, row, unit,
                [&](int64_t i) { return z[sequence * width + i]; });
    });
  }
}

template <class T, class Cell>
void backward_as(const kernels::RecurrenceBackward& job) {
  const int64_t batch = job.dh.size(0), hidden = job.dh.size(1), width = job.weight.size(0);
  const Backward<T, Cell> cell{data<T>(job.kept), data<T>(job.d_output), data<T>(job.dh), data<T>(job.dc),
                               data<T>(job.dx),   data<T>(job.dz),       hidden};
  const std::vector<Step> steps(job.sequences.steps.rbegin(), job.sequences.steps.rend());
  const int64_t row_step = job.sequences.row_step;
  if (batch == 0) return;
  if (suits_blocks(job.weight, batch))
    return run_sequences(BackwardSequence<T, Cell>{cell, data<T>(job.weight)}, steps, row_step, batch);

  // The path through z of one step joins dh when the next is taken, and after the last.
  const Tensor room = empty_as(job.dh, job.dh.shape());
  const T* through_z = data<T>(room);
  int64_t waiting = 0;
  for (size_t t = 0; t <= steps.size(); ++t) {
    const Step step = t < steps.size() ? steps[t] : Step{0, 0};
    for_each(std::max(step.count, waiting) * hidden, [=] __device__(int64_t place) {
      int64_t sequence = place;
      const int64_t unit = pop_digit(sequence, hidden), row = step.first_row + sequence * row_step;
      T dh = cell.dh[place] + (sequence < waiting ? through_z[place] : 0), dc = cell.dc ? cell.dc[place] : 0;
      if (sequence < step.count) cell.step(cell.load(row, unit), row, unit, dh, dc, nullptr);
      cell.dh[place] = dh;
      if (cell.dc) cell.dc[place] = dc;
    });
    waiting = step.count;
    if (waiting > 0)
      multiply_into(room, waiting, width, {at(cell.dz + step.first_row * width), row_step * width, 1},
                    {job.weight, hidden, 1});
  }
}

void forward(const kernels::Recurrence& job) {
  with_float_type(job.weight.dtype(),
                  [&]<class T>(T) { std::visit([&]<class Cell>(Cell) { forward_as<T, Cell>(job); }, job.cell); });
}

void backward(const kernels::RecurrenceBackward& job) {
  with_float_type(job.weight.dtype(),
                  [&]<class T>(T) { std::visit([&]<class Cell>(Cell) { backward_as<T, Cell>(job); }, job.cell); });
}

const Provide provided(forward, backward);

}  // namespace
}  // namespace mg::cuda
