// Fourier transforms. Short lines go a vector of them at a time, one in each lane, so that no butterfly shuffles.
// A long line is cut into a matrix of short ones.
//
// What serves both takes a type V for each real number: Vec<T> for lines in lanes, and T for one long line.
#include "kernels/fourier.h"

#include <bit>

#include "kernels/cpu/fourier_plan.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/transpose.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using math::Lane;

template <class V>
using PlanFor = FourierPlan<Lane<V>>;

template <class V>
MG_INLINE Complex<V> times(Complex<V> z, Complex<Lane<V>> w) {
  return z * Complex<V>{math::splat<V>(w.real), math::splat<V>(w.imag)};
}

template <class V>
MG_INLINE Complex<V> times(Complex<V> z, Lane<V> factor) {
  return {z.real * factor, z.imag * factor};
}

template <class V>
MG_INLINE Complex<V> times_minus_i(Complex<V> z) {
  return {z.imag, -z.real};
}

template <class V>
MG_INLINE Complex<V> conjugated(Complex<V> z) {
  return {z.real, -z.imag};
}

// ---- Butterflies: forward transforms of a few points, which hand output q to `put(q, value)` ----

template <int radix, class V>
MG_INLINE void even_butterfly(const Complex<V>* x, int step, auto put) {
  if constexpr (radix == 1) {
    put(0, *x);
  } else {
    constexpr Lane<V> root_of_half = std::numbers::sqrt2 / 2;
    Complex<V> even[radix / 2];
    even_butterfly<radix / 2>(x, 2 * step, [&](int q, Complex<V> y) __attribute__((always_inline)) { even[q] = y; });
    even_butterfly<radix / 2>(x + step, 2 * step, [&](int q, Complex<V> odd) __attribute__((always_inline)) {
      const int eighths = q * 8 / radix;  // of a turn
      if (eighths & 1) odd = times(odd + times_minus_i(odd), root_of_half);
      if (eighths & 2) odd = times_minus_i(odd);
      put(q, even[q] + odd);
      put(q + radix / 2, even[q] - odd);
    });
  }
}

// Inputs j and radix - j meet the same cosines and opposite sines, as do outputs, which saves three products in four.
template <class V>
MG_INLINE void odd_butterfly(int radix, const Complex<Lane<V>>* roots, Complex<V>* x, auto put) {
  Complex<V> total = x[0];
  for (int j = 1; j <= radix / 2; ++j) {
    const Complex<V> sum = x[j] + x[radix - j];
    x[radix - j] = x[j] - x[radix - j];
    x[j] = sum;
    total = total + sum;
  }
  put(0, total);
#pragma GCC unroll 3
  for (int q = 1; q <= radix / 2; ++q) {
    Complex<V> cosines = x[0] + times(x[1], roots[q].real), sines = times(x[radix - 1], roots[q].imag);
    for (int j = 2, turn = q; j <= radix / 2; ++j) {
      turn += turn + q < radix ? q : q - radix;
      cosines = cosines + times(x[j], roots[turn].real);
      sines = sines + times(x[radix - j], roots[turn].imag);
    }
    put(q, cosines - times_minus_i(sines));
    put(radix - q, cosines + times_minus_i(sines));
  }
}

// Point j of butterfly k is at data[k * next + j * step].
template <class V>
struct Points {
  Complex<V>* data;
  int64_t next, step;
};

// `count` butterflies of a stage, whose radix is `known`, or any odd one for 0.
template <int known, class V>
void butterflies(const FourierStage<Lane<V>>& stage, bool is_inverse, int64_t count, const Points<V>& inputs,
                 const Points<V>& outputs) {
  // Copied a field at a time, since a wider load would wait for the caller's stores.
  Complex<V>*from = inputs.data, *to = outputs.data;
  const int64_t from_next = inputs.next, from_step = inputs.step, to_next = outputs.next;
  const int radix = known ? known : int(stage.radix);
  const Complex<Lane<V>>*twiddles = stage.twiddles.data(), *roots = stage.roots.data();
  const bool has_twiddles = stage.m > 1;
  // The inverse is the same transform with its outputs after the first in reverse.
  const int64_t start = is_inverse ? radix * outputs.step : 0, step = is_inverse ? -outputs.step : outputs.step;
  for (int64_t k = 0; k < count; ++k, from += from_next, to += to_next) {
    Complex<V> x[known ? known : largest_radix];
    x[0] = *from;
    if (has_twiddles && k > 0)
      for (int j = 1; j < radix; ++j) x[j] = times(from[j * from_step], twiddles[k * (radix - 1) + j - 1]);
    else
      for (int j = 1; j < radix; ++j) x[j] = {from[j * from_step].real, from[j * from_step].imag};
    const auto put = [&](int q, Complex<V> y) __attribute__((always_inline)) {
      Complex<V>& place = to[q ? start + q * step : 0];
      place.real = y.real, place.imag = y.imag;
    };
    if constexpr (std::has_single_bit(unsigned(known)))
      even_butterfly<known>(x, 1, put);
    else
      odd_butterfly(radix, roots, x, put);
  }
}

template <class V>
auto butterflies_of(int64_t radix) {
  // clang-format off
  switch (radix) {
    case 1: return butterflies<1, V>;
    case 2: return butterflies<2, V>;
    case 3: return butterflies<3, V>;
    case 4: return butterflies<4, V>;
    case 5: return butterflies<5, V>;
    case 7: return butterflies<7, V>;
    case 8: return butterflies<8, V>;
    default: return butterflies<0, V>;
  }
  // clang-format on
}

// Transforms every `stride`-th input by the stages from `stage` on. Going depth first keeps the work in the cache.
template <class V>
void by_stages(const FourierStage<Lane<V>>* stage, bool is_inverse, Complex<V>* in, int64_t stride, Complex<V>* out) {
  const int64_t radix = stage->radix, m = stage->m;
  if (m == 1) return butterflies_of<V>(radix)(*stage, is_inverse, 1, {in, 0, stride}, {out, 0, 1});
  if (stage[1].m == 1)
    butterflies_of<V>(m)(stage[1], is_inverse, radix, {in, stride, stride * radix}, {out, m, 1});
  else
    for (int64_t j = 0; j < radix; ++j) by_stages(stage + 1, is_inverse, in + j * stride, stride * radix, out + j * m);
  butterflies_of<V>(radix)(*stage, is_inverse, m, {out, 1, m}, {out, 1, m});
}

// ---- Moving `count` neighbouring columns between memory and lanes ----

// The order that takes the fewest shuffles.
template <class T>
constexpr int column_in_lane(int lane) {
  constexpr int quad = quad_lanes<T>, half = quad / 2;
  return lane % quad / half * (lanes<T> / 2) + lane / quad * half + lane % half;
}

template <class T>
void load_columns(const Complex<T>* from, int64_t stride, int64_t n, int64_t count, Complex<Vec<T>>* to) {
  const int64_t low = std::min<int64_t>(2 * count, lanes<T>), high = 2 * count - low;
  for (int64_t j = 0; j < n; ++j, from += stride) {
    const T* parts = &from->real;
    const Vec<T> a = count == lanes<T> ? load(parts) : load_partial(parts, low);
    const Vec<T> b = count == lanes<T> ? load(parts + low) : load_partial(parts + low, high);
    to[j] = {unzip_quads<0>(a, b), unzip_quads<1>(a, b)};
  }
}

template <class T>
void store_columns(const Complex<Vec<T>>* from, int64_t n, int64_t count, Complex<T>* to, int64_t stride) {
  for (int64_t j = 0; j < n; ++j, to += stride) {
    store_first(&to->real, zip<0, quad_lanes<T>>(from[j].real, from[j].imag), 2 * count);
    if (2 * count > lanes<T>)
      store_first(&to->real + lanes<T>, zip<1, quad_lanes<T>>(from[j].real, from[j].imag), 2 * count - lanes<T>);
  }
}

// Shares `outer` times `inner` lines of n points among the threads, as `body(i, first, count, room)`: the `count` lines
// from [i, first] on fit in a vector, and there is room for two sets of n + 1 points.
template <class T>
void for_groups(int64_t outer, int64_t inner, int64_t n, const auto& body) {
  const int64_t groups = ceil_div(inner, lanes<T>);
  parallel_for(outer * groups, grain_for(4 * lanes<T> * n), [&](int64_t begin, int64_t end) {
    const Scratch<Complex<Vec<T>>> room(2 * n + 2);
    for (int64_t group = begin; group < end; ++group) {
      const int64_t first = group % groups * lanes<T>;
      body(group / groups, first, std::min<int64_t>(lanes<T>, inner - first), room.data());
    }
  });
}

// Calls `body(k)` for each k in [first, last), and shares the points of a long line among the threads.
template <class V>
void for_points(int64_t first, int64_t last, const auto& body) {
  const auto some = [&](int64_t begin, int64_t end) {
    const auto own = body;  // whose captures no store can change
#pragma GCC ivdep
    for (int64_t k = first + begin; k < first + end; ++k) own(k);
  };
  if constexpr (math::Vector<V>)
    some(0, last - first);
  else
    parallel_for(last - first, grain_for(4), some);
}

// ---- The methods of fourier_plan.h. None writes its input ----

template <class V>
void transform(const PlanFor<V>& plan, Complex<V>* in, Complex<V>* out, Lane<V> scale = 1);

// With j = columns * a + b and k = c + rows * d, the root of j k is the product of those of a c, b c and b d.
template <class T>
void by_matrix(const FourierPlan<T>& plan, const Complex<T>* in, Complex<T>* out, T scale) {
  const int64_t rows = plan.parts.front().n, columns = plan.parts.back().n, padded = round_up(columns, lanes<T>);
  const Scratch<Complex<Vec<T>>> middle(plan.twiddles.size());
  for_groups<T>(1, columns, rows, [&](int64_t, int64_t first, int64_t count, Complex<Vec<T>>* room) {
    const int64_t start = first / lanes<T> * rows;
    load_columns(in + first, columns, rows, count, room);
    transform(plan.parts.front(), room, room + rows);
    for (int64_t c = 0; c < rows; ++c) middle[start + c] = room[rows + c] * plan.twiddles[start + c];
  });
  for_groups<T>(1, rows, padded, [&](int64_t, int64_t first, int64_t count, Complex<Vec<T>>* room) {
    for (int64_t b = 0; b < columns; b += lanes<T>) {
      const Complex<Vec<T>>* from = &middle[b / lanes<T> * rows + first];
      for (const auto part : {&Complex<Vec<T>>::real, &Complex<Vec<T>>::imag}) {
        Vec<T> block[lanes<T>];
        unrolled<lanes<T>>(
            [&](int i) { block[i] = column_in_lane<T>(i) < count ? from[column_in_lane<T>(i)].*part : Vec<T>{}; });
        transpose(block);
        unrolled<lanes<T>>([&](int i) { room[b + column_in_lane<T>(i)].*part = block[i]; });
      }
    }
    transform(plan.parts.back(), room, room + padded, scale);
    store_columns(room + padded, columns, count, out + first, rows);
  });
}

// 2 j k = j^2 + k^2 - (k - j)^2, so the transform is a chirp, a convolution with its conjugate, and the chirp again.
template <class V>
void by_chirp(const PlanFor<V>& plan, const Complex<V>* in, Complex<V>* out, Lane<V> scale) {
  const PlanFor<V>& padded = plan.parts.front();
  const Scratch<Complex<V>> room(2 * padded.n);
  Complex<V>*const x = room.data(), *const y = x + padded.n;
  const Complex<Lane<V>>*const chirp = plan.factors.data(), *const filter = plan.filter.data();
  for_points<V>(0, plan.n, [=](int64_t k) { x[k] = times(in[k], chirp[k]); });
  std::fill(x + plan.n, y, Complex<V>{});
  transform(padded, x, y);
  for_points<V>(0, padded.n, [=](int64_t k) { x[k] = conjugated(times(y[k], filter[k])); });
  transform(padded, x, y);  // between two conjugations, it is the inverse
  for_points<V>(0, plan.n, [=](int64_t k) { out[k] = times(times(conjugated(y[k]), chirp[k]), scale); });
}

template <class V>
void transform(const PlanFor<V>& plan, Complex<V>* in, Complex<V>* out, Lane<V> scale) {
  if (plan.method == FourierMethod::chirp) return by_chirp(plan, in, out, scale);
  if constexpr (math::Vector<V>) {
    by_stages(plan.stages.data(), plan.is_inverse, in, 1, out);
    if (scale != 1) for_points<V>(0, plan.n, [=](int64_t k) { out[k] = times(out[k], scale); });
  } else {
    by_matrix(plan, in, out, scale);
  }
}

// Between a real signal's spectrum and that of its even samples plus i times its odd ones, in either direction.
// It leaves out frequency 0, and may work in place.
template <class V>
void untangle(const PlanFor<V>& plan, const Complex<V>* from, Complex<V>* to, Lane<V> scale) {
  const int64_t half = plan.n / 2;
  for_points<V>(1, half / 2 + 1, [=, factors = plan.factors.data()](int64_t k) {
    const Complex<V> z = times(from[k], scale), mirror = times(conjugated(from[half - k]), scale);
    const Complex<V> even = z + mirror, odd = times(z - mirror, factors[k]);
    to[k] = even + odd;
    to[half - k] = {even.real - odd.real, odd.imag - even.imag};
  });
}

// Any of the kernel's transforms. `in` and `out` hold real numbers, or pairs of them.
template <class V>
void transform_line(const kernels::Fourier& job, const PlanFor<V>& plan, V* in, V* out) {
  using T = Lane<V>;
  Complex<V>*const from = reinterpret_cast<Complex<V>*>(in), *const to = reinterpret_cast<Complex<V>*>(out);
  const T scale = T(job.scale), weight = job.counts_mirrors ? scale : scale / 2;
  const int64_t n = job.n, half = n / 2;
  if (!job.is_real) return transform(plan, from, to, scale);

  const PlanFor<V>& part = plan.parts.front();
  if (plan.method == FourierMethod::halves && !job.is_inverse) {
    transform(part, from, to);
    to[half] = {(to->real - to->imag) * scale, V{}};
    to[0] = {(to->real + to->imag) * scale, V{}};
    return untangle(plan, to, to, weight);
  }
  const Scratch<Complex<V>> room(plan.method == FourierMethod::halves ? half : 2 * n);
  Complex<V>* const x = room.data();
  if (plan.method == FourierMethod::halves) {
    x[0] = times(Complex<V>{from->real + from[half].real, from->real - from[half].real}, scale);
    untangle(plan, from, x, weight);
    transform(part, x, to);
  } else if (job.is_inverse) {  // the real part of the sum over half of the frequencies
    x[0] = {from->real * scale, V{}};
    for_points<V>(1, half + 1, [=](int64_t k) { x[k] = times(from[k], 2 * weight); });
    std::fill(x + half + 1, x + n, Complex<V>{});
    transform(part, x, x + n);
    for_points<V>(0, n, [=](int64_t k) { out[k] = x[n + k].real; });
  } else {
    for_points<V>(0, n, [=](int64_t k) { x[k] = {in[k], V{}}; });
    transform(part, x, x + n);
    to[0] = {x[n].real * scale, V{}};
    for_points<V>(1, half + 1, [=](int64_t k) { to[k] = times(x[n + k], 2 * weight); });
  }
}

// ---- Making plans ----

struct Wanted {
  int64_t n;
  bool is_inverse, is_real, is_long;

  bool operator==(const Wanted&) const = default;
};

template <class T>
FourierPlan<T> make_plan(Wanted wanted);

template <class T>
void plan_stages(FourierPlan<T>& plan, const std::vector<int64_t>& radices) {
  const RootsOfUnity roots(plan.n, plan.is_inverse);
  int64_t m = plan.n;
  for (const int64_t radix : radices) {
    const int64_t stride = plan.n / m;
    FourierStage<T> stage{radix, m /= radix};
    for (int64_t q = 0; q < radix; ++q)  // butterflies only go forward
      stage.roots.push_back(roots.at<T>((plan.is_inverse ? radix - q : q) % radix * (plan.n / radix)));
    for (int64_t k = 0; k < m; ++k)
      for (int64_t j = 1; j < radix; ++j) stage.twiddles.push_back(roots.at<T>(j * k * stride));
    plan.stages.push_back(std::move(stage));
  }
}

template <class T>
void plan_matrix(FourierPlan<T>& plan, int64_t rows) {
  const int64_t columns = plan.n / rows;
  for (const int64_t n : {rows, columns}) plan.parts.push_back(make_plan<T>({n, plan.is_inverse}));
  const RootsOfUnity roots(plan.n, plan.is_inverse);
  plan.twiddles.resize(ceil_div(columns, lanes<T>) * rows);
  for (int64_t first = 0; first < columns; first += lanes<T>) {
    const int64_t count = std::min<int64_t>(lanes<T>, columns - first);
    for (int64_t c = 0; c < rows; ++c) {
      Complex<T> row[lanes<T>] = {};
      for (int64_t b = 0; b < count; ++b) row[b] = roots.at<T>((first + b) * c);
      load_columns(row, 0, 1, count, &plan.twiddles[first / lanes<T> * rows + c]);
    }
  }
}

template <class T>
void plan_chirp(FourierPlan<T>& plan, bool is_long) {
  const int64_t n = plan.n, length = convenient_length(2 * n - 1);
  plan.parts.push_back(make_plan<T>({.n = length, .is_long = is_long}));
  const RootsOfUnity roots(2 * n, plan.is_inverse);
  std::vector<Complex<T>> response(length);
  for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), ++k) {
    plan.factors.push_back(roots.at<T>(square));
    response[k] = response[(length - k) % length] = conjugated(plan.factors[k]);
  }
  plan.filter.resize(length);
  transform(make_plan<T>({.n = length, .is_long = true}), response.data(), plan.filter.data(), T(1) / length);
}

template <class T>
FourierPlan<T> make_plan(Wanted wanted) {
  const auto [n, is_inverse, is_real, is_long] = wanted;
  FourierPlan<T> plan{n, is_inverse};
  if (is_real) {
    plan.method = n % 2 ? FourierMethod::whole : FourierMethod::halves;
    plan.parts.push_back(make_plan<T>({n % 2 ? n : n / 2, is_inverse, false, is_long}));
    const RootsOfUnity roots(n, is_inverse);
    for (int64_t k = 0; n % 2 == 0 && k <= n / 4; ++k)
      plan.factors.push_back(times(times_minus_i(roots.at<T>(k)), is_inverse ? -1 : 1));
  } else if (const std::vector<int64_t> radices = radices_of(n); !is_long && !radices.empty()) {
    plan.method = FourierMethod::stages;
    plan_stages(plan, radices);
  } else if (const int64_t rows = middle_divisor(n); is_long && (!radices.empty() || rows >= 2 * lanes<T>)) {
    plan.method = FourierMethod::matrix;
    plan_matrix(plan, rows);
  } else {
    plan.method = FourierMethod::chirp;
    plan_chirp(plan, is_long);
  }
  return plan;
}

// Each thread keeps the plans that it used last, within these bounds.
constexpr int64_t most_cached_bytes = 64 << 20, most_cached_plans = 64;

template <class T>
std::shared_ptr<const FourierPlan<T>> cached_plan(Wanted wanted) {
  thread_local std::vector<std::pair<Wanted, std::shared_ptr<const FourierPlan<T>>>> cache;  // newest first
  const auto found = std::find_if(cache.begin(), cache.end(), [&](const auto& item) { return item.first == wanted; });
  if (found != cache.end()) {
    std::rotate(cache.begin(), found, found + 1);
    return cache.front().second;
  }
  const auto plan = std::make_shared<const FourierPlan<T>>(make_plan<T>(wanted));
  cache.emplace(cache.begin(), wanted, plan);
  int64_t kept = 0, bytes = 0;
  while (kept < std::min<int64_t>(cache.size(), most_cached_plans) &&
         (bytes += cache[kept].second->bytes()) <= most_cached_bytes)
    ++kept;
  cache.resize(kept);
  return plan;
}

// In complex points: a line is worth cutting from the first if others cannot fill the lanes, and a vector of lines
// outgrows the cache after the second.
constexpr int64_t shortest_long_line = 256, longest_short_line = 2048;

template <class T>
void run(const kernels::Fourier& job) {
  const int64_t n = job.n, points = job.is_real && n % 2 == 0 ? n / 2 : n;
  const bool is_long =
      job.inner == 1 && (points > longest_short_line || (points >= shortest_long_line && 2 * job.outer <= lanes<T>));
  const auto plan = cached_plan<T>({n, job.is_inverse, job.is_real, is_long});
  T *const in = job.in.data<T>(), *const out = job.out.data<T>();
  const int64_t signal = job.is_real ? n : 2 * n, spectrum = job.is_real ? n / 2 * 2 + 2 : 2 * n;  // in real numbers
  const int64_t in_size = job.is_inverse ? spectrum : signal, out_size = job.is_inverse ? signal : spectrum;

  if (job.inner > 1) {
    for_groups<T>(job.outer, job.inner, n, [&](int64_t i, int64_t first, int64_t count, Complex<Vec<T>>* room) {
      const int64_t start = i * n * job.inner + first;
      load_columns(job.in.data<Complex<T>>() + start, job.inner, n, count, room);
      transform(*plan, room, room + n, T(job.scale));
      store_columns(room + n, n, count, job.out.data<Complex<T>>() + start, job.inner);
    });
  } else if (is_long) {
    // A few lines go in turn, and each is shared among the threads.
    parallel_for(job.outer, job.outer < 4 ? job.outer : grain_for(4 * points), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) transform_line(job, *plan, in + i * in_size, out + i * out_size);
    });
  } else {
    for_groups<T>(1, job.outer, points, [&](int64_t, int64_t first, int64_t count, Complex<Vec<T>>* room) {
      Vec<T>*const from = &room->real, *const to = &room[points + 1].real;
      if (count < lanes<T>) std::fill_n(from, in_size, Vec<T>{});
      copy_transposed(count, in_size, in + first * in_size, in_size, reinterpret_cast<T*>(from), lanes<T>);
      transform_line(job, *plan, from, to);
      copy_transposed(out_size, count, reinterpret_cast<T*>(to), lanes<T>, out + first * out_size, out_size);
    });
  }
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const Fourier& job) {
  with_float_type(real_type(job.in.dtype()), [&]<class T>(T) { cpu::run<T>(job); });
}
