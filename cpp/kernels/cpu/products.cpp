// Shares a batch of matrix products among the threads.
#include "kernels/products.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/partial_sums.h"
#include "kernels/cpu/runtime/partition.h"
#include "kernels/cpu/runtime/piece_work.h"
#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::MatrixProduct;

template <class T>
Matrix<T> matrix_at(const kernels::Matrices& matrices, const Shape& batch, int64_t index) {
  const T* data = static_cast<const T*>(matrices.data);
  for (int d = matrices.batch_strides.size() - 1; d > 0; index /= batch[d--])
    data += index % batch[d] * matrices.batch_strides[d];
  return {data + index * matrices.batch_strides[0], matrices.row_stride, matrices.column_stride};
}

// Into how many parts each dimension is cut.
struct Grid {
  int64_t batch, m = 1, n = 1, k = 1;
};

template <class T>
Grid grid_for(const MatrixProduct& p) {
  // A thin product waits for memory, as if it were about four elements thicker.
  const int64_t count = p.batch.product(), chunks = chunks_for(double(count) * (p.m + 4.0) * (p.n + 4.0) * (p.k + 4.0));
  const bool is_result_small = p.m * p.n <= 32768;
  Grid grid{p.sums_batch && !is_result_small ? 1 : std::min(count, chunks)};
  for (int64_t made = grid.batch; made < chunks; made *= 2) {
    const int64_t m = p.m / grid.m, n = p.n / grid.n, k = p.k / grid.k;
    if (made >= 8 && m >= 32 && m * n <= 256 * 256 && m * n >= 64 * 64)
      break;  // smaller blocks would spend too long packing
    // Cutting rows is best, because neighbouring ops cut the same rows. Cutting the depth costs a pass over the result.
    if (k >= 256 && k >= 4 * std::max(p.m, p.n) && is_result_small && (m > 16 || n <= 16))
      grid.k *= 2;
    else if (m >= 16 && (2 * m > n || n < 8 * lanes<T>))
      grid.m *= 2;
    else if (n >= 4 * lanes<T> || (n >= 16 && p.m == 1))
      grid.n *= 2;
  }
  return grid;
}

template <class T>
void multiply_floats(const MatrixProduct& p) {
  const Grid grid = grid_for<T>(p);
  const int64_t count = p.batch.product(), unit = p.n >= 4 * lanes<T> * grid.n ? 2 * lanes<T> : 4;
  const PartialSums<T> sums(p.out, grid.k * (p.sums_batch ? grid.batch : 1));
  const bool has_whole_rows = grid.k == 1 && grid.n == 1 && !p.sums_batch && grid.batch * grid.m > 1;
  const PieceWork* const epilogue = has_whole_rows ? take_piece_work(p.out) : nullptr;
  parallel_chunks(grid.batch * grid.k * grid.m * grid.n, [&](int64_t chunk) {
    // A thread's chunks follow one another, and it should read only its own share of the larger factor.
    Part rows, columns;
    if (p.n > p.m)
      rows = take_part(chunk, grid.m, p.m, 2), columns = take_part(chunk, grid.n, p.n, unit);
    else
      columns = take_part(chunk, grid.n, p.n, unit), rows = take_part(chunk, grid.m, p.m, 2);
    const Part depth = take_part(chunk, grid.k, p.k, lanes<T>), batch = take_part(chunk, grid.batch, count);
    const int64_t part = p.sums_batch ? batch.index * grid.k + depth.index : depth.index;
    Matrix<T> addend = part == 0 ? matrix_at<T>(p.addend, p.batch, 0).from(rows.begin, columns.begin) : Matrix<T>{};
    for (int64_t i = batch.begin; i < batch.end; ++i) {
      T* out = sums[part] + ((p.sums_batch ? 0 : i * p.m) + rows.begin) * p.n + columns.begin;
      gemm(rows.size(), columns.size(), depth.size(), matrix_at<T>(p.a, p.batch, i).from(rows.begin, depth.begin),
           matrix_at<T>(p.b, p.batch, i).from(depth.begin, columns.begin), out, p.n, addend);
      if (p.sums_batch) addend = {out, p.n};
      if (epilogue && grid.m > 1) (*epilogue)((i * p.m + rows.begin) * p.n, (i * p.m + rows.end) * p.n);
    }
    if (epilogue && grid.m == 1) (*epilogue)(batch.begin* p.m* p.n, batch.end* p.m* p.n);
  });
  sums.finish();
}

template <class T>
void multiply_integers(const MatrixProduct& p) {
  parallel_for(p.batch.product() * p.m, grain_for(p.n * p.k), [&](int64_t begin, int64_t end) {
    const int64_t n = p.n, k = p.k;
    for (int64_t row = begin; row < end; ++row) {
      const Matrix<T> a = matrix_at<T>(p.a, p.batch, row / p.m), b = matrix_at<T>(p.b, p.batch, row / p.m);
      T* out = p.out.data<T>() + row * n;
      std::fill_n(out, n, T{});
      for (int64_t l = 0; l < k; ++l) {
        const T factor = *a.at(row % p.m, l);
        const T* from = b.at(l, 0);
        for (int64_t j = 0; j < n; ++j, from = in_register(from + b.column_stride)) out[j] += factor * *from;
      }
    }
  });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const MatrixProduct& product) {
  with_type(product.out.dtype(), [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>)
      cpu::multiply_floats<T>(product);
    else if constexpr (!std::is_same_v<T, bool>)
      cpu::multiply_integers<T>(product);
  });
}
