// Pooling, with a thread for each element written. A gradient gathers from the windows that cover its element, so no
// two threads write to one place.
#include "kernels/pooling.h"

#include "kernels/cuda/threads.cuh"

namespace mg::cuda {
namespace {

using kernels::PoolShape, kernels::Sliding, kernels::Window;

struct Range {
  int64_t begin, end;
};

// The windows that span position `i` of an axis.
__device__ Range windows_over(const PoolShape& shape, const Sliding& axis, const Radix& stride, int64_t i) {
  if (shape.is_adaptive)
    return axis.out == 1 ? Range{0, 1} : Range{i * axis.out / axis.in, ceil_div((i + 1) * axis.out, axis.in)};
  int64_t begin = std::max<int64_t>(i + axis.padding - axis.span() + axis.stride, 0), last = i + axis.padding;
  pop_digit(begin, stride), pop_digit(last, stride);
  return {begin, std::min(last + 1, axis.out)};
}

// The plane of an element of the output, and its window.
struct Windows {
  PoolShape shape;
  Radix rows = shape.rows.out, columns = shape.columns.out;

  struct Found {
    int64_t plane;
    Window rows, columns;
  };
  __device__ Found of(int64_t i) const {
    const int64_t x = pop_digit(i, columns), y = pop_digit(i, rows);
    return {i, shape.window(shape.rows, y), shape.window(shape.columns, x)};
  }
};

// The plane of an element of the input, and the windows that span it.
struct Coverage {
  PoolShape shape;
  Radix rows = shape.rows.in, columns = shape.columns.in;
  Radix row_stride = shape.rows.stride, column_stride = shape.columns.stride;

  struct Found {
    int64_t plane;
    Range rows, columns;
  };
  __device__ Found of(int64_t i) const {
    const int64_t x = pop_digit(i, columns), y = pop_digit(i, rows);
    return {i, windows_over(shape, shape.rows, row_stride, y), windows_over(shape, shape.columns, column_stride, x)};
  }
};

// The commonest pooling: 2x2 windows that tile the input, so each has a thread that needs to search for nothing.
bool halves_both_axes(const PoolShape& shape) {
  const auto halves = [](const Sliding& axis) { return axis == Sliding{2 * axis.out, axis.out, 2, 2, 0, 1}; };
  return !shape.is_adaptive && halves(shape.rows) && halves(shape.columns);
}

struct Quad {
  int64_t corner;  // in the input
  int place;       // in its plane
};

__device__ Quad quad_of(int64_t i, const Windows& windows) {
  const int x = int(pop_digit(i, windows.columns)), width = int(windows.shape.columns.in);
  const int64_t corner = 2 * (i * width + x);
  return {corner, 2 * (int(pop_digit(i, windows.rows)) * width + x)};
}

template <class T>
void max_pool_as(const kernels::MaxPool& job) {
  const PoolShape shape = job.shape;
  const Windows windows{shape};
  const T *input = data<T>(job.input), lowest = -std::numeric_limits<T>::infinity();
  T* output = data<T>(job.output);
  int32_t* positions = data<int32_t>(job.positions);
  if (halves_both_axes(shape)) {
    const int width = int(shape.columns.in);
    return for_each(job.output.numel(), [=] __device__(int64_t i) {
      const Quad quad = quad_of(i, windows);
      T best = input[quad.corner];
      int found = 0;
#pragma unroll
      for (int k = 1; k < 4; ++k)
        if (const T value = input[quad.corner + k / 2 * width + k % 2]; value > best || value != value)
          best = value, found = k / 2 * width + k % 2;
      output[i] = best;
      if (positions) positions[i] = quad.place + found;
    });
  }
  for_each(job.output.numel(), [=] __device__(int64_t i) {
    const auto [plane, rows, columns] = windows.of(i);
    int64_t place = -1;
    T best = lowest;
    for (int64_t y = rows.first; y < rows.end; y += shape.rows.dilation) {
      for (int64_t x = columns.first; x < columns.end; x += shape.columns.dilation) {
        const T value = input[plane * shape.in_plane() + y * shape.columns.in + x];
        if (value > best || value != value || place < 0) best = value, place = y * shape.columns.in + x;
      }
    }
    output[i] = best;
    if (positions) positions[i] = int32_t(place);
  });
}

template <class T>
void max_pool_gradient_as(const kernels::MaxPoolGradient& job) {
  const PoolShape shape = job.shape;
  const Coverage coverage{shape};
  const T* grad = data<T>(job.grad_output);
  const int32_t* positions = data<int32_t>(job.positions);
  T* grad_input = data<T>(job.grad_input);
  if (halves_both_axes(shape)) {
    const Windows windows{shape};
    const int width = int(shape.columns.in);
    return for_each(job.grad_output.numel(), [=] __device__(int64_t i) {
      const Quad quad = quad_of(i, windows);
      const int found = positions[i] - quad.place;
      const T slope = grad[i];
#pragma unroll
      for (int k = 0; k < 4; ++k)
        grad_input[quad.corner + k / 2 * width + k % 2] = k / 2 * width + k % 2 == found ? slope : 0;
    });
  }
  for_each(job.grad_input.numel(), [=] __device__(int64_t i) {
    const auto [plane, rows, columns] = coverage.of(i);
    T total = 0;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const int64_t window = plane * shape.out_plane() + y * shape.columns.out + x;
        if (positions[window] == i - plane * shape.in_plane()) total += grad[window];
      }
    }
    grad_input[i] = total;
  });
}

template <class T>
void pick_positions_as(const kernels::PickPositions& job) {
  const PoolShape shape = job.shape;
  const T* input = data<T>(job.input);
  const int32_t* positions = data<int32_t>(job.positions);
  T* output = data<T>(job.output);
  for_each(job.output.numel(), [=] __device__(int64_t i) {
    const bool is_inside = positions[i] >= 0 && positions[i] < shape.in_plane();
    output[i] = is_inside ? input[i / shape.out_plane() * shape.in_plane() + positions[i]] : 0;
  });
}

template <class T>
void average_pool_as(const kernels::AveragePool& job) {
  const PoolShape shape = job.shape;
  const kernels::Divisor divisor = job.divisor;
  const T* source = data<T>(job.source);
  T* target = data<T>(job.target);
  const Windows windows{shape};
  const Coverage coverage{shape};
  if (shape.is_adaptive && shape.out_plane() == 1) {
    const Radix area = shape.in_plane();
    if (job.is_transposed) {
      return for_each(job.target.numel(), [=] __device__(int64_t i) {
        int64_t plane = i;
        pop_digit(plane, area);
        target[i] = source[plane] / T(area.size);
      });
    }
    return sum_each<T>(
        shape.planes, area.size, Neighbours::in_one_item,
        [=] __device__(int64_t plane, int64_t i) { return source[plane * area.size + i]; },
        [=] __device__(int64_t plane, T total) { target[plane] = total / T(area.size); });
  }
  if (!job.is_transposed) {
    return for_each(job.target.numel(), [=] __device__(int64_t i) {
      const auto [plane, rows, columns] = windows.of(i);
      T total = 0;
      for (int64_t y = rows.first; y < rows.end; ++y) {
        T of_row = 0;
        for (int64_t x = columns.first; x < columns.end; ++x)
          of_row += source[plane * shape.in_plane() + y * shape.columns.in + x];
        total += of_row;
      }
      target[i] = total / T(divisor.factor(rows, true) * divisor.factor(columns, false));
    });
  }
  for_each(job.target.numel(), [=] __device__(int64_t i) {
    const auto [plane, rows, columns] = coverage.of(i);
    T total = 0;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const int64_t size =
            divisor.factor(shape.window(shape.rows, y), true) * divisor.factor(shape.window(shape.columns, x), false);
        total += source[plane * shape.out_plane() + y * shape.columns.out + x] / T(size);
      }
    }
    target[i] = total;
  });
}

void max_pool(const kernels::MaxPool& job) { MG_FOR_FLOAT_TYPE(job.input.dtype(), max_pool_as)(job); }
void max_pool_gradient(const kernels::MaxPoolGradient& job) {
  MG_FOR_FLOAT_TYPE(job.grad_input.dtype(), max_pool_gradient_as)(job);
}
void pick_positions(const kernels::PickPositions& job) { MG_FOR_FLOAT_TYPE(job.input.dtype(), pick_positions_as)(job); }
void average_pool(const kernels::AveragePool& job) { MG_FOR_FLOAT_TYPE(job.source.dtype(), average_pool_as)(job); }

const Provide provided(max_pool, max_pool_gradient, pick_positions, average_pool);

}  // namespace
}  // namespace mg::cuda
