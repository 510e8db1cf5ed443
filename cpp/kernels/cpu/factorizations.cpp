// Each algorithm halves its matrix until it is small, so that nearly all of the arithmetic is in matrix products.
#include "kernels/factorizations.h"

#include <cmath>
#include <numeric>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/runtime/partition.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

constexpr int64_t small_size = 16;  // in rows: up to here, plain elimination beats halving

int64_t first_half(int64_t n) { return ceil_div(n / 2, small_size) * small_size; }

// A matrix to write, whose rows are contiguous.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t i) const { return data + i * stride; }
  Rows from(int64_t i, int64_t j) const { return {(*this)[i] + j, stride}; }
  Matrix<T> read() const { return {data, stride}; }
};

struct Triangle {
  bool is_upper, has_unit_diagonal;
};

// c[m, n] -= a[m, k] b[k, n]
template <class T>
void subtract_product(int64_t m, int64_t n, int64_t k, Matrix<T> a, Rows<T> b, Rows<T> c) {
  const Scratch<T> negated(k * n);
  for (int64_t i = 0; i < k; ++i) std::transform(b[i], b[i] + n, negated.data() + i * n, std::negate{});
  gemm<T>(m, n, k, a, {negated.data(), n}, c.data, c.stride, c.read());
}

// Shares `m` independent columns among the threads, as `body(first, count)`.
template <class T>
void for_column_blocks(int64_t m, int64_t multiplications_per_column, const auto& body) {
  constexpr int64_t unit = 4 * lanes<T>;
  const int64_t parts = std::min({chunks_for(double(m) * multiplications_per_column), ceil_div(m, unit), int64_t{4}});
  parallel_chunks(parts, [&](int64_t chunk) {
    const Part columns = take_part(chunk, parts, m, unit);
    body(columns.begin, columns.size());
  });
}

// Replaces x[n, m] with the solution of t[n, n] solution = x.
template <class T>
void substitute(int64_t n, int64_t m, Matrix<T> t, Triangle triangle, Rows<T> x) {
  if (n > small_size) {
    // The half whose rows do not involve the other goes first.
    const int64_t half = first_half(n), first = triangle.is_upper ? half : 0, second = half - first;
    const int64_t first_size = triangle.is_upper ? n - half : half;
    substitute(first_size, m, t.from(first, first), triangle, x.from(first, 0));
    subtract_product(n - first_size, m, first_size, t.from(second, first), x.from(first, 0), x.from(second, 0));
    return substitute(n - first_size, m, t.from(second, second), triangle, x.from(second, 0));
  }
  if (triangle.is_upper) {  // read from its far corner, it is a lower triangle
    t = {t.at(n - 1, n - 1), -t.row_stride, -t.column_stride};
    x = {x[n - 1], -x.stride};
  }
  for (int64_t j = 0; j < m; j += lanes<T>) {
    const int64_t width = std::min<int64_t>(lanes<T>, m - j);
    Vec<T> rows[small_size];
    for (int64_t i = 0; i < n; ++i) rows[i] = load_partial(x[i] + j, width);
    for (int64_t k = 0; k < n; ++k) {
      const Vec<T> solved = triangle.has_unit_diagonal ? rows[k] : rows[k] / *t.at(k, k);
      for (int64_t i = k + 1; i < n; ++i) rows[i] -= *t.at(i, k) * solved;
      width == lanes<T> ? store<T>(x[k] + j, solved) : store_partial<T>(x[k] + j, solved, width);
    }
  }
}

// Eliminates below the diagonal in a few columns of a[n, n], from `first` on. Returns the sign of its swaps of rows.
template <class T>
int eliminate_panel(int64_t n, int64_t first, int64_t width, Rows<T> a, int64_t* order) {
  const int64_t height = n - first;
  const Scratch<T> room(width * (height + lanes<T>));
  const Rows<T> columns{room.data(), height + lanes<T>};  // a transposed copy, in which a column is contiguous
  for (int64_t i = 0; i < height; ++i)
    for (int64_t j = 0; j < width; ++j) columns[j][i] = a[first + i][first + j];
  int sign = 1;
  for (int64_t k = 0; k < width; ++k) {
    T* const column = columns[k];
    int64_t best = k;
    T largest = std::fabs(column[k]);
    for (int64_t i = k + 1; i < height; ++i)
      if (std::fabs(column[i]) > largest) largest = std::fabs(column[best = i]);
    if (best != k) {
      for (int64_t j = 0; j < width; ++j) std::swap(columns[j][k], columns[j][best]);
      if (width < n) std::swap_ranges(a[first + k], a[first + k] + n, a[first + best]);
      std::swap(order[first + k], order[first + best]);
      sign = -sign;
    }
    const T pivot = column[k];
    if (pivot == 0) continue;
    int64_t i = k + 1;
    for (; i + lanes<T> <= height; i += lanes<T>) {
      const Vec<T> factors = load(column + i) / pivot;
      store<T>(column + i, factors);
      for (int64_t j = k + 1; j < width; ++j) store<T>(columns[j] + i, load(columns[j] + i) - columns[j][k] * factors);
    }
    for (; i < height; ++i) {
      const T factor = column[i] /= pivot;
      for (int64_t j = k + 1; j < width; ++j) columns[j][i] -= columns[j][k] * factor;
    }
  }
  for (int64_t i = 0; i < height; ++i)
    for (int64_t j = 0; j < width; ++j) a[first + i][first + j] = columns[j][i];
  return sign;
}

// The same for any number of columns.
template <class T>
int eliminate(int64_t n, int64_t first, int64_t width, Rows<T> a, int64_t* order) {
  if (width <= small_size) return eliminate_panel(n, first, width, a, order);
  const int64_t half = first_half(width), middle = first + half;
  const int sign = eliminate(n, first, half, a, order);
  for_column_blocks<T>(width - half, half * (n - first), [&](int64_t j, int64_t count) {
    const Rows<T> upper = a.from(first, middle + j);
    substitute(half, count, a.read().from(first, first), {.is_upper = false, .has_unit_diagonal = true}, upper);
    subtract_product(n - middle, count, half, a.read().from(middle, first), upper, upper.from(half, 0));
  });
  return sign * eliminate(n, middle, width - half, a, order);
}

// Replaces the upper triangle of a[n, n] with its Cholesky factor. A pivot that is not positive stays so, or turns NaN.
template <class T>
void factor_symmetric(int64_t n, Rows<T> a) {
  if (n <= small_size) {
    for (int64_t k = 0; k < n; ++k) {
      const T root = a[k][k] = std::sqrt(a[k][k]);
      for (int64_t j = k + 1; j < n; ++j) a[k][j] /= root;
      for (int64_t i = k + 1; i < n; ++i)
        for (int64_t j = i; j < n; ++j) a[i][j] -= a[k][i] * a[k][j];
    }
    return;
  }
  const int64_t half = first_half(n), rest = n - half;
  factor_symmetric(half, a);
  for_column_blocks<T>(rest, half * half / 2, [&](int64_t j, int64_t count) {
    substitute(half, count, a.read().transposed(), {.is_upper = false, .has_unit_diagonal = false},
               a.from(0, half + j));
  });
  for_column_blocks<T>(rest, half * rest / 2, [&](int64_t j, int64_t count) {
    subtract_product(j + count, count, half, a.read().from(0, half).transposed(), a.from(0, half + j),
                     a.from(half, half + j));
  });
  factor_symmetric(rest, a.from(half, half));
}

// ---- Tiny matrices are factored a vector of them at a time, one in each lane ----

constexpr int64_t tiny_size = 8;

template <class T>
using Lanes = Vec<T>[tiny_size][tiny_size + 1];  // the extra column holds the number of each row

// Fills `a` from the matrices of `in` that start at `first`. Lanes past the end repeat the last.
template <class T>
void gather_lanes(const Tensor& in, int64_t n, int64_t first, int64_t count, Lanes<T>& a, bool is_transposed = false) {
  for (int lane = 0; lane < lanes<T>; ++lane) {
    const T* from = in.data<T>() + (first + std::min<int64_t>(lane, count - 1)) * n * n;
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = 0; j < n; ++j) (is_transposed ? a[j][i] : a[i][j])[lane] = *from++;
  }
}

template <class T>
void scatter_lanes(const Lanes<T>& a, int64_t n, int64_t first, int64_t count, const Tensor& out) {
  T* to = out.data<T>() + first * n * n;
  for (int lane = 0; lane < count; ++lane)
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = 0; j < n; ++j) *to++ = a[i][j][lane];
}

template <class T>
MG_INLINE Vec<T> size_of(Vec<T> x) {
  return x < 0 ? -x : x;
}

template <class T>
void run_in_lanes(const kernels::LuFactor& job, int64_t first, int64_t count) {
  const int64_t n = job.n;
  Lanes<T> a;
  gather_lanes<T>(job.in, n, first, count, a);
  for (int64_t i = 0; i < n; ++i) a[i][n] = broadcast(T(i));
  Vec<T> sign = broadcast(T(1)), info{};
  for (int64_t k = 0; k < n; ++k) {
    Vec<T> largest = size_of<T>(a[k][k]), best{};
    for (int64_t i = k + 1; i < n; ++i) {
      const auto is_larger = size_of<T>(a[i][k]) > largest;
      largest = is_larger ? size_of<T>(a[i][k]) : largest;
      best = is_larger ? T(i) : best;
    }
    for (int64_t i = k + 1; i < n; ++i) {
      for (int64_t j = 0; j <= n; ++j) {
        const Vec<T> upper = a[k][j];
        a[k][j] = best == T(i) ? a[i][j] : upper;
        a[i][j] = best == T(i) ? upper : a[i][j];
      }
    }
    const Vec<T> pivot = a[k][k];
    sign = best == 0 ? sign : -sign;
    sign = pivot > 0 ? sign : pivot < 0 ? -sign : 0;
    info = (info == 0) & (pivot == 0) ? T(k + 1) : info;
    for (int64_t i = k + 1; i < n; ++i) {
      const Vec<T> factor = a[i][k] /= pivot == 0 ? 1 : pivot;
      for (int64_t j = k + 1; j < n; ++j) a[i][j] -= factor * a[k][j];
    }
  }
  scatter_lanes<T>(a, n, first, count, job.lu);
  store_partial<T>(job.sign.data<T>() + first, sign + 0, count);
  int64_t* order = job.order.data<int64_t>() + first * n;
  for (int lane = 0; lane < count; ++lane) {
    for (int64_t i = 0; i < n; ++i) *order++ = int64_t(a[i][n][lane]);
    job.info.data<int32_t>()[first + lane] = int32_t(info[lane]);
  }
}

template <class T>
void run_in_lanes(const kernels::Cholesky& job, int64_t first, int64_t count) {
  const int64_t n = job.n;
  Lanes<T> a;
  gather_lanes<T>(job.in, n, first, count, a, job.is_transposed);
  Vec<T> info{};
  for (int64_t k = 0; k < n; ++k) {
    info = (info == 0) & ~(a[k][k] > 0) ? T(k + 1) : info;
    a[k][k] = square_root(a[k][k]);
    for (int64_t j = k + 1; j < n; ++j) a[k][j] /= a[k][k], a[j][k] = Vec<T>{};
    for (int64_t i = k + 1; i < n; ++i)
      for (int64_t j = i; j < n; ++j) a[i][j] -= a[k][i] * a[k][j];
  }
  scatter_lanes<T>(a, n, first, count, job.out);
  for (int lane = 0; lane < count; ++lane) job.info.data<int32_t>()[first + lane] = int32_t(info[lane]);
}

// ---- One matrix at a time ----

void for_each_matrix(int64_t count, int64_t n, int64_t m, const auto& body) {
  parallel_for(count, grain_for((n + 4) * (n + 4) * (m + 4) / 4), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

template <class T>
void run(const kernels::LuFactor& job, int64_t item) {
  const int64_t n = job.n;
  const Rows<T> lu{job.lu.data<T>() + item * n * n, n};
  int64_t* const order = job.order.data<int64_t>() + item * n;
  std::copy_n(job.in.data<T>() + item * n * n, n * n, lu.data);
  std::iota(order, order + n, 0);
  int sign = eliminate(n, 0, n, lu, order), info = 0;
  for (int64_t i = n - 1; i >= 0; --i) {
    sign *= (lu[i][i] > 0) - (lu[i][i] < 0);
    if (lu[i][i] == 0) info = int(i + 1);
  }
  job.sign.data<T>()[item] = T(sign);
  job.info.data<int32_t>()[item] = info;
}

template <class T>
void run(const kernels::LuSolve& job, int64_t item) {
  const int64_t n = job.n, m = job.m, *const order = job.order.data<int64_t>() + item * n;
  const Matrix<T> lu{job.lu.data<T>() + item * n * n, n}, factors = job.is_transposed ? lu.transposed() : lu;
  const Rows<T> in{job.in.data<T>() + item * n * m, m}, out{job.out.data<T>() + item * n * m, m};
  for_column_blocks<T>(m, n * n, [&](int64_t j, int64_t count) {
    const Scratch<T> room(n * count);
    const Rows<T> x{room.data(), count};
    for (int64_t i = 0; i < n; ++i) std::copy_n(in[job.is_transposed ? i : order[i]] + j, count, x[i]);
    substitute(n, count, factors, {.is_upper = false, .has_unit_diagonal = !job.is_transposed}, x);
    substitute(n, count, factors, {.is_upper = true, .has_unit_diagonal = job.is_transposed}, x);
    for (int64_t i = 0; i < n; ++i) std::copy_n(x[i], count, out[job.is_transposed ? order[i] : i] + j);
  });
}

template <class T>
void run(const kernels::Cholesky& job, int64_t item) {
  const int64_t n = job.n;
  const Rows<T> out{job.out.data<T>() + item * n * n, n};
  const T* const in = job.in.data<T>() + item * n * n;
  if (job.is_transposed)
    copy_transposed(n, n, in, n, out.data, n);
  else
    std::copy_n(in, n * n, out.data);
  factor_symmetric(n, out);
  int32_t& info = job.info.data<int32_t>()[item] = 0;
  for (int64_t i = n - 1; i >= 0; --i) {
    std::fill_n(out[i], i, T{});
    if (!(out[i][i] > 0)) info = int32_t(i + 1);
  }
}

template <class T>
void run(const kernels::TriangularSolve& job, int64_t item) {
  const int64_t n = job.n, m = job.m;
  const Matrix<T> t{job.matrices.data<T>() + item * n * n, n};
  const Rows<T> in{job.in.data<T>() + item * n * m, m}, out{job.out.data<T>() + item * n * m, m};
  for_column_blocks<T>(m, n * n / 2, [&](int64_t j, int64_t count) {
    for (int64_t i = 0; i < n; ++i) std::copy_n(in[i] + j, count, out[i] + j);
    substitute(n, count, job.is_transposed ? t.transposed() : t, {job.is_upper, job.has_unit_diagonal}, out.from(0, j));
  });
}

// The inverse is symmetric, and its corner from [j, j] on depends only on that of L, which saves two thirds of the
// work.
template <class T>
void run(const kernels::CholeskySolve& job, int64_t item) {
  const int64_t n = job.n, m = job.m;
  const Matrix<T> given{job.matrices.data<T>() + item * n * n, n},
      lower = job.is_transposed ? given.transposed() : given;
  const Rows<T> out{job.out.data<T>() + item * n * m, m};
  const auto solve_corner = [&](int64_t first, int64_t count, Rows<T> x) {
    substitute(n - first, count, lower.from(first, first), {.is_upper = false, .has_unit_diagonal = false}, x);
    substitute(n - first, count, lower.from(first, first).transposed(), {.is_upper = true, .has_unit_diagonal = false},
               x);
  };
  if (job.in.defined()) {
    const Rows<T> in{job.in.data<T>() + item * n * m, m};
    return for_column_blocks<T>(m, n * n, [&](int64_t j, int64_t count) {
      for (int64_t i = 0; i < n; ++i) std::copy_n(in[i] + j, count, out[i] + j);
      solve_corner(0, count, out.from(0, j));
    });
  }
  parallel_for(n, 4 * small_size, [&](int64_t begin, int64_t end) {
    const int64_t count = end - begin;
    const Scratch<T> room((n - begin) * count);
    const Rows<T> x{room.data(), count};
    std::fill(x[0], x[n - begin], T{});
    for (int64_t i = 0; i < count; ++i) x[i][i] = 1;
    solve_corner(begin, count, x);
    for (int64_t i = 0; i < count; ++i)
      for (int64_t j = 0; j <= i; ++j) out[begin + i][begin + j] = out[begin + j][begin + i] = x[i][j];
    for (int64_t i = end; i < n; ++i) std::copy_n(x[i - begin], count, out[i] + begin);
    copy_transposed(n - end, count, x[count], count, out[begin] + end, n);
  });
}

void run_batch(const auto& job, int64_t m, DType dtype) {
  with_float_type(dtype,
                  [&]<class T>(T) { for_each_matrix(job.count, job.n, m, [&](int64_t item) { run<T>(job, item); }); });
}

void factor_batch(const auto& job) {
  if (job.n > tiny_size) return run_batch(job, job.n, job.in.dtype());
  with_float_type(job.in.dtype(), [&]<class T>(T) {
    for_each_matrix(ceil_div(job.count, lanes<T>), job.n, 4 * job.n, [&](int64_t group) {
      run_in_lanes<T>(job, group * lanes<T>, std::min<int64_t>(lanes<T>, job.count - group * lanes<T>));
    });
  });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const LuFactor& job) {
  cpu::factor_batch(job);
}

template <>
void mg::kernels::run<mg::cpu::target>(const LuSolve& job) {
  cpu::run_batch(job, job.m, job.out.dtype());
}

template <>
void mg::kernels::run<mg::cpu::target>(const Cholesky& job) {
  cpu::factor_batch(job);
}

template <>
void mg::kernels::run<mg::cpu::target>(const TriangularSolve& job) {
  cpu::run_batch(job, job.m, job.out.dtype());
}

template <>
void mg::kernels::run<mg::cpu::target>(const CholeskySolve& job) {
  cpu::run_batch(job, job.m, job.out.dtype());
}
