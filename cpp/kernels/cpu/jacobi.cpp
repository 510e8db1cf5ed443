// Singular values and eigenvalues of small matrices by Jacobi's method: rotations clear one pair of elements after
// another, until only the diagonal is left. Each lane holds one matrix, in double precision whatever its dtype.
#include <cmath>
#include <limits>

#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"
#include "kernels/factorizations.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using V = Vec<double>;
using kernels::Diagonalize;

constexpr int most_sweeps = 60;        // convergence is quadratic, and takes about ten
constexpr double negligible = 1e-290;  // a square, where the matrix's largest element is near 1

using Square = V[Diagonalize::largest_small][Diagonalize::largest_small + 1];

// The rows of `left` and of `right` become the vectors. Each has `length` elements, which is 0 if it is not wanted.
struct Work {
  int n, left_length, right_length;
  bool is_symmetric;
  double tolerance;
  Square a, left, right;
};

// An orthogonal map of two numbers.
struct Turn {
  V pp, pq, qp, qq;

  void apply(V& p, V& q) const {
    const V old = p;
    p = pp * old + pq * q;
    q = qp * old + qq * q;
  }
};

// The turn of two rows that makes [[a, b], [c, d]] symmetric. Signs go first, which keeps the angle small.
MG_INLINE Turn symmetrizing(V a, V b, V c, V d, Mask<double> is_active) {
  const V one = broadcast(1.0), top = is_active & (a < 0) ? -one : one, bottom = is_active & (d < 0) ? -one : one;
  const V trace = top * a + bottom * d, skew = bottom * c - top * b, square = trace * trace + skew * skew;
  is_active &= square > negligible;
  const V scale = 1 / square_root(square), cosine = is_active ? trace * scale : one,
          sine = is_active ? skew * scale : 0;
  return {cosine * top, sine * bottom, -sine * top, cosine * bottom};
}

// Clears a[p][q] and a[q][p] in the lanes where they count, and leaves the others exactly as they are.
bool rotate(Work& work, int p, int q) {
  auto& [n, left_length, right_length, is_symmetric, tolerance, a, left, right] = work;
  V pp = a[p][p], pq = a[p][q], qp = a[q][p], qq = a[q][q];
  const Mask<double> is_active = pq * pq + qp * qp > tolerance * tolerance * (pp * pp + qq * qq) + negligible;
  if (!any_lane(is_active)) return false;
  Turn rows{};
  if (!is_symmetric) {
    rows = symmetrizing(pp, pq, qp, qq, is_active);
    rows.apply(pp, qp);
    rows.apply(pq, qq);
  }
  const V gap = (qq - pp) / 2, root = square_root(gap * gap + pq * pq);
  const V tangent = is_active & (root > 0) ? pq / (gap < 0 ? gap - root : gap + root) : 0;
  const V cosine = 1 / square_root(1 + tangent * tangent), sine = tangent * cosine;
  const Turn columns{cosine, -sine, sine, cosine};
  if (!is_symmetric) {
    columns.apply(rows.pp, rows.qp);
    columns.apply(rows.pq, rows.qq);
    for (int i = 0; i < n; ++i) rows.apply(a[p][i], a[q][i]);
    for (int i = 0; i < left_length; ++i) rows.apply(left[p][i], left[q][i]);
    for (int i = 0; i < n; ++i) columns.apply(a[i][p], a[i][q]);
    for (int i = 0; i < right_length; ++i) columns.apply(right[p][i], right[q][i]);
  } else {
    for (int i = 0; i < left_length; ++i) columns.apply(left[p][i], left[q][i]);
    for (int i = 0; i < n; ++i) {
      if (i == p || i == q) continue;
      columns.apply(a[p][i], a[q][i]);
      a[i][p] = a[p][i], a[i][q] = a[q][i];
    }
  }
  a[p][p] = pp - tangent * pq, a[p][q] = is_active ? 0 : pq;
  a[q][q] = qq + tangent * pq, a[q][p] = is_active ? 0 : qp;
  return true;
}

// The cosine of a tiny angle rounds up to 1, so over many rotations the vectors grow.
void normalize_rows(int n, Square& vectors) {
  for (int i = 0; i < n; ++i) {
    V square{};
    for (int j = 0; j < n; ++j) square += vectors[i][j] * vectors[i][j];
    const V excess = (square - 1) / 2;
    for (int j = 0; j < n; ++j) vectors[i][j] -= excess * vectors[i][j];
  }
}

void diagonalize(Work& work) {
  const int n = work.n;
  for (int i = 0; i < n; ++i)
    for (int j = 0; j < n; ++j) work.left[i][j] = work.right[i][j] = broadcast(double(i == j));
  bool has_changed = true;
  for (int sweep = 0; has_changed && sweep < most_sweeps; ++sweep) {
    has_changed = false;
    // This is as good as going row by row, but neighbouring rotations do not wait for each other.
    for (int sum = 1; sum < 2 * n - 2; ++sum)
      for (int p = std::max(0, sum - n + 1); 2 * p < sum; ++p) has_changed |= rotate(work, p, sum - p);
  }
  normalize_rows(work.left_length, work.left);
  normalize_rows(work.right_length, work.right);
}

template <class T>
void run(const Diagonalize& job, int64_t first, int64_t count) {
  const int n = int(job.n);
  Work work;
  work.n = n, work.left_length = job.left.defined() ? n : 0, work.right_length = job.right.defined() ? n : 0;
  work.is_symmetric = job.is_symmetric, work.tolerance = sizeof(T) == 4 ? 1e-10 : 1e-16;
  Square& a = work.a;
  V unit{}, poison{};  // NaN for a matrix that is not finite, and otherwise 0
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      const int element = job.is_symmetric && j > i ? j * n + i : i * n + j;
      V x{};
      for (int lane = 0; lane < lanes<double>; ++lane)
        x[lane] = job.in.data<T>()[(first + std::min<int64_t>(lane, count - 1)) * n * n + element];
      a[i][j] = x;
      poison += x * 0;
      unit = x > unit ? x : -x > unit ? -x : unit;
    }
  }
  unit = V(Mask<double>(unit) & Mask<double>(broadcast<double>(INFINITY)));  // a power of two, which divides exactly
  unit = unit > 0 ? unit : std::numeric_limits<double>::min();
  for (int i = 0; i < n; ++i)
    for (int j = 0; j < n; ++j) a[i][j] = poison == 0 ? a[i][j] / unit : 0;

  diagonalize(work);

  for (int lane = 0; lane < count; ++lane) {
    double keys[Diagonalize::largest_small];
    for (int i = 0; i < n; ++i) keys[i] = job.is_symmetric ? a[i][i][lane] : -std::fabs(a[i][i][lane]);
    const int64_t start = (first + lane) * n;
    for (int i = 0; i < n; ++i) {
      int place = 0;
      for (int j = 0; j < n; ++j) place += j < i ? keys[j] <= keys[i] : keys[j] < keys[i];
      const double value = a[i][i][lane], sign = !job.is_symmetric && value < 0 ? -1 : 1;
      job.values.data<T>()[start + place] = T(sign * value * unit[lane] + poison[lane]);
      for (int j = 0; j < work.left_length; ++j)
        job.left.data<T>()[(start + j) * n + place] = T(sign * work.left[i][j][lane] + poison[lane]);
      for (int j = 0; j < work.right_length; ++j)
        job.right.data<T>()[(start + j) * n + place] = T(work.right[i][j][lane] + poison[lane]);
    }
  }
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const Diagonalize& job) {
  constexpr int64_t lanes = cpu::lanes<double>;
  with_float_type(job.in.dtype(), [&]<class T>(T) {
    cpu::parallel_for(job.count, lanes * cpu::grain_for(64 * job.n * job.n * job.n), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += lanes) cpu::run<T>(job, first, std::min(lanes, end - first));
    });
  });
}
