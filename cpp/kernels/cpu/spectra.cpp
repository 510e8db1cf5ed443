// Singular values and eigenvalues of one matrix at a time. Reflections reduce it to a diagonal and one neighbour, and
// sweeps of shifted QR, in double precision, then shrink that neighbour to nothing, from its far end.
#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/cpu/basis.h"
#include "kernels/cpu/reflections.h"
#include "kernels/factorizations.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

constexpr double negligible = 1e-17;  // where the matrix's largest element is near 1
constexpr int most_sweeps = 30;       // for each value, which takes about two

// Zeroed rows of whole vectors, with a spare one.
template <class T>
struct Rows {
  Rows(int64_t count, int64_t n) : stride(padded_stride<T>(n)), room((count + 1) * stride) {
    std::fill_n(room.data(), (count + 1) * stride, T{});
  }
  T* operator[](int64_t i) const { return room.data() + i * stride; }

  int64_t stride;
  Scratch<T> room;
};

// Reflections, one in each row, and their factors.
template <class T>
struct Reflections {
  explicit Reflections(int64_t n) : length(round_up(n, lanes<T>)), vectors(n, n), factors(0, n + 1) {}

  // Finds the k-th, which leaves x zero after `head`, and returns what it leaves there.
  T find(int64_t k, T* x, int64_t head) {
    const int64_t first = head / lanes<T> * lanes<T>;
    factors[0][k] = find_reflection(x + first, head - first, vectors[k] + first, length - first, T(negligible));
    return x[head];
  }

  void start(Basis<T>& basis, int64_t skipped) const { basis.start(vectors[0], vectors.stride, factors[0], skipped); }

  int64_t length;
  Rows<T> vectors, factors;
};

// Reflecting both sides of a symmetric matrix adds v w^T + w v^T to it. That is done in the pass that multiplies it by
// the next v. A row is read only from the vector that holds its diagonal element on.
template <class T>
void tridiagonalize(int64_t n, const Rows<T>& a, double* d, double* e, Basis<T>& basis) {
  Reflections<T> reflections(n);
  const int64_t length = reflections.length;
  const Rows<T> work(1, n);
  T *const w = work[0], *const product = work[1];
  for (int64_t k = 0; k < n; ++k) {
    const T *const v = reflections.vectors[k ? k - 1 : n], *const next = reflections.vectors[k];
    const int64_t first = k / lanes<T> * lanes<T>;
    const T v_k = v[k], w_k = w[k];
    for (int64_t j = first; j < length; j += lanes<T>)
      store<T>(a[k] + j, load(a[k] + j) + v_k * load(w + j) + w_k * load(v + j));
    d[k] = a[k][k];
    if (k + 1 == n) break;
    e[k] = reflections.find(k, a[k], k + 1);

    std::fill(product + first, product + length, T{});
    for (int64_t i = (k + 1) / 2 * 2; i < n; i += 2) {  // A pair may include a finished row, or the spare one.
      T* const rows[] = {a[i], a[i + 1]};
      const T vs[] = {v[i], v[i + 1]}, ws[] = {w[i], w[i + 1]}, nexts[] = {next[i], next[i + 1]};
      Vec<T> sums[2] = {};
      const auto update = [&](int64_t j) __attribute__((always_inline)) {
        const Vec<T> v_j = load(v + j), w_j = load(w + j), next_j = load(next + j);
        Vec<T> mirrored = load(product + j);
        unrolled<2>([&](int r) {
          const Vec<T> x = load(rows[r] + j) + vs[r] * w_j + ws[r] * v_j;
          store<T>(rows[r] + j, x);
          sums[r] += x * next_j, mirrored += x * nexts[r];
        });
        return mirrored;
      };
      const int64_t diagonal = i / lanes<T> * lanes<T>;
      update(diagonal);  // which holds both triangles
      for (int64_t j = diagonal + lanes<T>; j < length; j += lanes<T>) store<T>(product + j, update(j));
      unrolled<2>([&](int r) { product[i + r] += sum_lanes(sums[r]); });
    }
    const T factor = reflections.factors[0][k], along = factor / 2 * dot(product + first, next + first, length - first);
    for (int64_t j = first; j < length; j += lanes<T>)
      store<T>(w + j, factor * (load(product + j) + along * load(next + j)));
  }
  reflections.start(basis, 1);
}

// Reflects columns to clear row k, and then rows to clear column k, which leaves d with e below it. Each reflection is
// applied in the pass that prepares the next.
template <class T>
void bidiagonalize(int64_t n, const Rows<T>& a, double* d, double* e, Basis<T>& left, Basis<T>& right) {
  Reflections<T> of_rows(n), of_columns(n);
  const int64_t length = of_rows.length;
  const Rows<T> work(2, n);
  T *const y = work[0], *const amounts = work[1], *const column = work[2];
  for (int64_t k = 0; k < n; ++k) {
    const T *const u = of_rows.vectors[k ? k - 1 : n], *const v = of_columns.vectors[k],
                   *const next = of_rows.vectors[k];
    const int64_t first = k / lanes<T> * lanes<T>, top = (k + 1) / 2 * 2;
    const T u_k = u[k];
    for (int64_t j = first; j < length; j += lanes<T>) store<T>(a[k] + j, load(a[k] + j) + u_k * load(y + j));
    d[k] = of_columns.find(k, a[k], k);
    if (k + 1 == n) break;

    for (int64_t i = top; i < n; i += 2) {  // A pair may include a finished row, or the spare one.
      T* const rows[] = {a[i], a[i + 1]};
      const T us[] = {u[i], u[i + 1]};
      Vec<T> sums[2] = {};
      for (int64_t j = first; j < length; j += lanes<T>) {
        const Vec<T> y_j = load(y + j), v_j = load(v + j);
        unrolled<2>([&](int r) {
          const Vec<T> x = load(rows[r] + j) + us[r] * y_j;
          store<T>(rows[r] + j, x);
          sums[r] += x * v_j;
        });
      }
      unrolled<2>([&](int r) {
        amounts[i + r] = of_columns.factors[0][k] * sum_lanes(sums[r]);
        column[i + r] = rows[r][k] + amounts[i + r] * v[k];
      });
    }
    e[k] = of_rows.find(k, column, k + 1);

    std::fill(y + first, y + length, T{});
    const T factor = of_rows.factors[0][k];
    for (int64_t i = (n - 1) / 2 * 2; i >= top; i -= 2) {  // upward, since the last rows are still in the cache
      T* const rows[] = {a[i], a[i + 1]};
      const T shares[] = {amounts[i], amounts[i + 1]}, weights[] = {factor * next[i], factor * next[i + 1]};
      for (int64_t j = first; j < length; j += lanes<T>) {
        const Vec<T> v_j = load(v + j);
        Vec<T> sum = load(y + j);
        unrolled<2>([&](int r) {
          const Vec<T> x = load(rows[r] + j) + shares[r] * v_j;
          store<T>(rows[r] + j, x);
          sum += weights[r] * x;
        });
        store<T>(y + j, sum);
      }
    }
  }
  of_rows.start(left, 1);
  of_columns.start(right, 0);
}

// The rotation that takes (x, z) to (r, 0), for a matrix of T.
template <class T>
struct Turn {
  double c = 1, s = 0, r;

  MG_INLINE Turn(double x, double z) : r(x) {
    const double square = x * x + z * z;
    if (square < 1e-290) return;
    r = std::sqrt(square);
    if constexpr (std::is_same_v<T, double>)
      c = x / r, s = z / r;
    else  // These round more often, but do not wait for the root.
      c = x * (1 / square) * r, s = z * (1 / square) * r;
  }
};

// Wilkinson's shift: the eigenvalue of [[a, b], [b, c]] that is nearer to c.
double shift_of(double a, double b, double c) {
  const double gap = (a - c) / 2;
  return c - b * b / (gap + std::copysign(std::sqrt(gap * gap + b * b), gap));
}

// A sweep turns the first two rows as the shift says, and chases the bulge that this makes off the last.
template <class T>
void symmetric_sweep(double* d, double* e, int64_t low, int64_t high, Basis<T>& basis) {
  double x = d[low] - shift_of(d[high - 1], e[high - 1], d[high]), bulge = e[low], side = e[low], top = d[low];
  basis.begin_sweep(low, high);
  for (int64_t k = low; k < high; ++k) {
    const Turn<T> turn(x, bulge);
    if (k > low) e[k - 1] = turn.r;
    const double change = turn.s * (d[k + 1] - top) + turn.c * (2 * side);
    d[k] = top + turn.s * change, top = d[k + 1] - turn.s * change;
    x = turn.c * change - side, bulge = turn.s * e[k + 1], side = turn.c * e[k + 1];
    basis.rotate(turn.c, turn.s);
  }
  d[high] = top, e[high - 1] = x;
}

// The same for B B^T, on its lower bidiagonal factor B. A zero on the diagonal would stop the bulge; a sweep without a
// shift moves it to the end instead.
template <class T>
void bidiagonal_sweep(double* d, double* e, int64_t low, int64_t high, Basis<T>& left, Basis<T>& right) {
  left.begin_sweep(low, high), right.begin_sweep(low, high);
  double* const zero = std::find_if(d + low, d + high + 1, [](double x) { return std::fabs(x) < negligible; });
  if (zero <= d + high) {
    *zero = 0;
    Turn<T> rows(1, 0), columns(1, 0);
    for (int64_t k = low; k < high; ++k) {
      rows = Turn<T>(d[k] * rows.c, e[k]);
      if (k > low) e[k - 1] = columns.s * rows.r;
      columns = Turn<T>(columns.c * rows.r, d[k + 1] * rows.s);
      d[k] = columns.r;
      left.rotate(rows.c, rows.s), right.rotate(columns.c, columns.s);
    }
    e[high - 1] = d[high] * rows.c * columns.s, d[high] *= rows.c * columns.c;
    return;
  }
  const auto square = [&](int64_t k) { return d[k] * d[k] + (k > low ? e[k - 1] * e[k - 1] : 0); };
  const double shift = shift_of(square(high - 1), d[high - 1] * e[high - 1], square(high));
  double x = square(low) - shift, bulge = d[low] * e[low], side = e[low], top = d[low];
  for (int64_t k = low; k < high; ++k) {
    const Turn<T> rows(x, bulge);
    if (k > low) e[k - 1] = rows.r;
    const Turn<T> columns(rows.c * top + rows.s * side, rows.s * d[k + 1]);
    const double below = rows.c * side - rows.s * top, corner = rows.c * d[k + 1];
    d[k] = columns.r, top = columns.c * corner - columns.s * below;
    x = columns.c * below + columns.s * corner, bulge = columns.s * e[k + 1], side = columns.c * e[k + 1];
    left.rotate(rows.c, rows.s), right.rotate(columns.c, columns.s);
  }
  d[high] = top, e[high - 1] = x;
}

// Copies the matrix, divided by a power of two that it returns, or by NaN if it is not finite.
template <class T>
double load_scaled(int64_t n, const T* in, bool is_symmetric, const Rows<T>& a) {
  if (is_symmetric) copy_transposed(n, n, in, n, a[0], a.stride);
  for (int64_t i = 0; i < n; ++i) std::copy_n(in + i * n, is_symmetric ? i : n, a[i]);
  Vec<T> sizes{}, poison{};
  for (const T* x = a[0]; x < a[n]; x += lanes<T>) {
    const Vec<T> size = load(x) < 0 ? -load(x) : load(x);
    sizes = size > sizes ? size : sizes, poison += size * 0;
  }
  const T largest = fold_lanes(sizes, [](auto p, auto q) { return p > q ? p : q; });
  if (sum_lanes(poison) != 0) return NAN;
  const T unit = std::ldexp(T(1), std::ilogb(std::max(largest, std::numeric_limits<T>::min())));
  for (T* x = a[0]; x < a[n]; x += lanes<T>) store<T>(x, load(x) / unit);
  return unit;
}

// Returns false if the matrix is not finite, or if the sweeps do not converge.
template <class T>
bool diagonalize(int64_t n, bool is_symmetric, const T* in, T* left_out, T* values, T* right_out) {
  const Rows<T> a(n, n);
  const double unit = load_scaled(n, in, is_symmetric, a);
  if (std::isnan(unit)) return false;
  const Rows<double> bands(1, n);
  double *const d = bands[0], *const e = bands[1];
  Basis<T> left(left_out ? n : 0), right(right_out ? n : 0);
  is_symmetric ? tridiagonalize(n, a, d, e, left) : bidiagonalize(n, a, d, e, left, right);

  const auto is_lost = [&](int64_t k) {
    return std::fabs(e[k]) <= std::numeric_limits<T>::epsilon() * (std::fabs(d[k]) + std::fabs(d[k + 1])) + negligible;
  };
  for (int64_t high = n - 1, sweeps = 0; high > 0;) {
    int64_t low = high;
    while (low > 0 && !is_lost(low - 1)) --low;
    if (low > 0) e[low - 1] = 0;
    if (low == high) {
      --high;
      continue;
    }
    if (++sweeps > most_sweeps * n) return false;
    is_symmetric ? symmetric_sweep(d, e, low, high, left) : bidiagonal_sweep(d, e, low, high, left, right);
  }

  const Scratch<int32_t> order(n);
  const Scratch<T> signs(n);
  const auto key = [&](int32_t i) { return std::pair(is_symmetric ? d[i] : -std::fabs(d[i]), i); };
  std::iota(order.data(), order.data() + n, 0);
  std::sort(order.data(), order.data() + n, [&](int32_t i, int32_t j) { return key(i) < key(j); });
  for (int64_t k = 0; k < n; ++k) {
    signs[k] = !is_symmetric && std::signbit(d[order[k]]) ? -1 : 1;
    values[k] = T(signs[k] * d[order[k]] * unit);
  }
  left.finish(left_out, order.data(), signs.data());
  right.finish(right_out, order.data(), nullptr);
  return true;
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const DiagonalizeLarge& kernel) {
  const Diagonalize& job = kernel.job;
  const int64_t n = job.n;
  with_float_type(job.in.dtype(), [&]<class T>(T) {
    cpu::parallel_chunks(job.count, [&](int64_t item) {
      const auto matrix = [&](const Tensor& x) { return x.defined() ? x.data<T>() + item * n * n : nullptr; };
      T *const left = matrix(job.left), *const values = job.values.data<T>() + item * n,
               *const right = matrix(job.right);
      if (cpu::diagonalize<T>(n, job.is_symmetric, matrix(job.in), left, values, right)) return;
      std::fill_n(values, n, NAN);
      for (T* vectors : {left, right})
        if (vectors) std::fill_n(vectors, n * n, NAN);
    });
  });
}
