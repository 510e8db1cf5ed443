// Small matrix products in one launch, with any strides and with the addend. A block computes one tile of the result.
#include "kernels/cuda/products.cuh"
#include "kernels/cuda/strided.cuh"

namespace mg::cuda {
namespace {

constexpr int tile = 32, patch = 4;  // the sides of a block's results, and of a thread's
constexpr int patches = tile / patch,
              slices = block_size / (patches * patches);  // each slice takes a share of the depth

// How much of the depth is in shared memory at once.
template <class T>
constexpr int stage = 512 / sizeof(T);

// A factor, as lines that run along the depth: the rows of a, or the columns of b.
template <class T>
struct Lines {
  const T* data;
  int64_t line_stride, depth_stride;
  int count;
};

// A thread's share of a stage of one factor, on its way to shared memory. Neighbours read neighbouring elements.
template <class T>
struct Loader {
  static constexpr int step = block_size / tile, count = stage<T> / step;

  __device__ Loader(const Lines<T>& lines, int64_t offset, int first_line) : stride(lines.depth_stride) {
    line = stride == 1 ? threadIdx.x / step : threadIdx.x % tile;
    first = stride == 1 ? threadIdx.x % step : threadIdx.x / tile;
    const int last_line = lines.count - 1;  // lines beyond it repeat it, and their results are dropped
    data = lines.data + offset + std::min(first_line + line, last_line) * lines.line_stride + first * stride;
  }

  __device__ void fetch(int begin, int end) {
    const T* next = data + begin * stride;
#pragma unroll
    for (int i = 0; i < count; ++i, next += step * stride) values[i] = begin + first + i * step < end ? *next : 0;
  }

  __device__ void deliver(Pack<T, patch> (*staged)[patches + 1]) const {
#pragma unroll
    for (int i = 0; i < count; ++i) staged[first + i * step][line / patch][line % patch] = values[i];
  }

  const T* data;
  int64_t stride;
  int line, first;
  T values[count];
};

template <class T>
struct Addend {
  const T* data;
  int64_t row_stride, column_stride;

  __device__ T at(int64_t row, int64_t column) const {
    return data ? data[row * row_stride + column * column_stride] : 0;
  }
};

template <class T>
struct MultiplyTile {
  static constexpr int threads = block_size, resident_blocks = 2;
  Lines<T> a, b;
  Addend<T> addend;
  T* out;  // [pieces, batch, m, n]
  Indexer<2> starts;
  Radix row_tiles, column_tiles, batch;
  int depth, piece_depth;

  __device__ void operator()(int piece) const {
    __shared__ Pack<T, patch> staged[2 * stage<T>][patches + 1];  // padded, so that no two writes meet in a bank
    const int left = pop_digit(piece, column_tiles) * tile, top = pop_digit(piece, row_tiles) * tile;
    T* result = out + int64_t{piece} * a.count * b.count;
    int64_t offsets[2] = {};
    starts.add_offsets(pop_digit(piece, batch), offsets);
    const int begin = piece * piece_depth, end = std::min(begin + piece_depth, depth);
    const int x = threadIdx.x % patches, y = threadIdx.x / patches % patches, slice = threadIdx.x / (patches * patches);

    Loader<T> from_a(a, offsets[0], top), from_b(b, offsets[1], left);
    from_a.fetch(begin, end), from_b.fetch(begin, end);
    const int row = threadIdx.x / patches;  // of the patch of results that this thread stores in the end
    Pack<T, patch> finished{}, totals[patch] = {};
#pragma unroll
    for (int j = 0; j < patch; ++j)
      if (top + row < a.count && left + x * patch + j < b.count)
        finished[j] = addend.at(top + row, left + x * patch + j);

    for (int next = begin; next < end;) {
      from_a.deliver(staged), from_b.deliver(staged + stage<T>);
      __syncthreads();
      const int length = std::min(end - next, int{stage<T>});
      next += length;
      if (next < end) from_a.fetch(next, end), from_b.fetch(next, end);
#pragma unroll 4
      for (int k = slice; k < length; k += slices) {
        const Pack<T, patch> of_a = staged[k][y], of_b = staged[stage<T> + k][x];
#pragma unroll
        for (int i = 0; i < patch * patch; ++i) totals[i / patch][i % patch] += of_a[i / patch] * of_b[i % patch];
      }
      __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < patch; ++i) staged[slice * tile + y * patch + i][x] = totals[i];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < patch; ++j) {
      T total = 0;
      for (int other = 0; other < slices; ++other) total += staged[other * tile + row][x][j];
      const int column = left + x * patch + j;
      if (top + row < a.count && column < b.count) result[int64_t{top + row} * b.count + column] = total + finished[j];
    }
  }
};

}  // namespace

template <class T>
bool multiply_if_small(const kernels::MatrixProduct& job) {
  constexpr int64_t most_stages = 1024, longest_unsplit = 4;
  const int64_t row_tiles = ceil_div(job.m, tile), column_tiles = ceil_div(job.n, tile), batch = job.batch.product();
  const int64_t tiles = batch * row_tiles * column_tiles, stages = ceil_div(job.k, stage<T>);
  if (tiles > most_stages / stages) return false;

  // A few tiles that are deep are cut into pieces, which a second launch adds up.
  const int64_t piece_stages =
      stages > longest_unsplit ? std::min(ceil_div(tiles * stages, enough_blocks), stages) : stages;
  const int64_t pieces = ceil_div(stages, piece_stages), count = job.out.numel();
  const Buffer<T> buffer(pieces > 1 ? pieces * count : 0);
  T *out = data<T>(job.out), *partials = buffer.data();
  const Addend<T> addend{static_cast<const T*>(job.addend.data), job.addend.row_stride, job.addend.column_stride};
  Indexer<2> starts;
  for (int d = 0; d < job.batch.size(); ++d) {
    const auto step = [&](const kernels::Matrices& x) { return d < x.batch_strides.size() ? x.batch_strides[d] : 0; };
    starts.add_dimension(job.batch[d], {step(job.a), step(job.b)});
  }
  for_each_block(pieces * tiles,
                 MultiplyTile<T>{{static_cast<const T*>(job.a.data), job.a.row_stride, job.a.column_stride, int(job.m)},
                                 {static_cast<const T*>(job.b.data), job.b.column_stride, job.b.row_stride, int(job.n)},
                                 pieces > 1 ? Addend<T>{} : addend,
                                 pieces > 1 ? partials : out,
                                 starts,
                                 row_tiles,
                                 column_tiles,
                                 batch,
                                 int(job.k),
                                 int(piece_stages * stage<T>)});
  if (pieces == 1) return true;
  const Radix rows = job.m, columns = job.n;
  sum_each<T>(count, pieces, Neighbours::across_items, LoadPartial<T>{partials, count},
              [=] __device__(int64_t i, T total) {
                int64_t rest = i;
                const int64_t column = pop_digit(rest, columns);
                out[i] = total + addend.at(pop_digit(rest, rows), column);
              });
  return true;
}

template bool multiply_if_small<float>(const kernels::MatrixProduct&);
template bool multiply_if_small<double>(const kernels::MatrixProduct&);

}  // namespace mg::cuda
