// The single-threaded matrix product: by outer products in general, and by dot products where `b` is transposed and
// would be used too few times to repay a transposed copy.
#include "kernels/cpu/gemm.h"

#include <optional>

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/tile.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

template <class T>
struct Product {
  int64_t m, n, k;
  Matrix<T> a, b;
  T* c;
  int64_t c_stride;
  Matrix<T> addend;
};

// The size of equal blocks that cover `size`, each at most about `most`.
int64_t even_block(int64_t size, int64_t most) { return size <= most ? size : ceil_div(size, ceil_div(size, most)); }

// ---- By outer products ----

// A panel is the columns of `b` that one tile covers.
constexpr int panel_vectors = outer_columns(outer_rows);
template <class T>
constexpr int64_t panel_width = panel_vectors * lanes<T>;

// A strip of `a` this deep stays in the first-level cache, and a block of `b` this deep and wide in the second.
constexpr int64_t block_depth = 256;
template <class T>
constexpr int64_t block_width = 1024 / sizeof(T);

// Some columns of `b`, in whole vectors. Row l of panel p starts at data[p * panel_step + l * row_step].
template <class T>
struct Panels {
  const T* data;
  int64_t row_step, panel_step;
};

// Computes columns [column, end) of the first `rows` rows of `p`, in whole tiles. `b` starts at that column.
template <class T, int rows, int vectors>
[[gnu::noinline]] void outer_tiles(const Product<T>& p, const Panels<T>& b, int64_t column, int64_t end) {
  const int64_t row_stride = p.a.row_stride, a_step = p.a.column_stride, b_step = b.row_step, panel_step = b.panel_step;
  for (const T* panel = b.data; column < end;
       column += vectors * lanes<T>, panel += vectors / panel_vectors * panel_step) {
    Tile<T, rows, vectors> tile;
    const T *a = p.a.data, *row = panel;
    int64_t left = p.k;
    do {
      tile.add_products(
          [&](int i) { return broadcast(a[i * row_stride]); },
          [&](int j) { return load(row + j / panel_vectors * panel_step + j % panel_vectors * lanes<T>); });
      a = in_register(a + a_step), row = in_register(row + b_step);
    } while (--left > 0);

    if (const T* from = p.addend.from(0, column).data; from && p.addend.column_stride == 0)
      tile.each_row(from, p.addend.row_stride, [](Vec<T>& sum, const T* row, int) { sum += broadcast(*row); });
    else if (from)
      tile.each_row(from, p.addend.row_stride,
                    [](Vec<T>& sum, const T* row, int j) { sum += load(row + j * lanes<T>); });
    tile.each_row(p.c + column, p.c_stride, [](Vec<T>& sum, T* row, int j) { store(row + j * lanes<T>, sum); });
  }
}

// Sets the columns of `p` from `column` on to the addend plus `sums`, whose rows are one panel wide.
template <class T>
[[gnu::noinline]] void finish_edge(const Product<T>& p, int64_t column, const T* sums) {
  for (int64_t j = column; j < p.n; j += lanes<T>, sums += lanes<T>) {
    const Matrix<T> addend = p.addend.from(0, j);
    const int64_t count = std::min<int64_t>(lanes<T>, p.n - j), rows = p.m, c_stride = p.c_stride;
    T* c = p.c + j;
    for (int64_t i = 0; i < rows; ++i) {
      Vec<T> sum = load(sums + i * panel_width<T>);
      if (addend.data) sum += addend.column_stride ? load_partial(addend.at(i, 0), count) : broadcast(*addend.at(i, 0));
      store_first(c + i * c_stride, sum, count);
    }
  }
}

// All of `p`, which has `rows` rows. `edge` holds the columns after the last whole panel.
template <class T, int rows>
void outer_strip(const Product<T>& p, Panels<T> b, const Panels<T>& edge) {
  constexpr int64_t width = panel_width<T>;
  constexpr int together = outer_columns(rows) / panel_vectors;  // a low tile needs more columns to hide latency
  const int64_t wide = p.n / (together * width) * (together * width), whole = p.n / width * width;
  if (wide > 0) outer_tiles<T, rows, together * panel_vectors>(p, b, 0, wide);
  b.data += wide / width * b.panel_step;
  if (wide < whole) outer_tiles<T, rows, panel_vectors>(p, b, wide, whole);
  if (whole == p.n) return;
  with_count<panel_vectors>(ceil_div(p.n - whole, lanes<T>), [&](auto vectors) {
    if (p.n % lanes<T> == 0) return outer_tiles<T, rows, vectors>(p, edge, whole, p.n);
    alignas(64) T sums[rows * width];
    outer_tiles<T, rows, vectors>({rows, width, p.k, p.a, {}, sums, width}, edge, 0, 1);
    finish_edge(p, whole, sums);
  });
}

// Copies b[depth, width] into consecutive panels, and fills the last vector with zeros.
template <class T>
void pack_panels(int64_t depth, int64_t width, Matrix<T> b, T* to) {
  constexpr int64_t panel = panel_width<T>;
  const int64_t whole = width / panel * panel;
  if (b.column_stride == 1) {
    for (int64_t l = 0; l < depth; ++l) {
      const T* row = b.data + l * b.row_stride;
      for (int64_t j = 0; j < whole; j += panel)
        for (int v = 0; v < panel; v += lanes<T>) store(to + j * depth + l * panel + v, load(row + j + v));
      for (int64_t j = whole; j < width; j += lanes<T>)
        store(to + whole * depth + l * panel + j - whole,
              load_partial(row + j, std::min<int64_t>(lanes<T>, width - j)));
    }
    return;
  }
  if (width % lanes<T> != 0) std::fill_n(to + whole * depth, panel * depth, T{});
  for (int64_t j = 0; j < width; j += panel, to += panel * depth) {
    const int64_t count = std::min(panel, width - j);
    if (b.row_stride == 1) {
      copy_transposed(count, depth, b.at(0, j), b.column_stride, to, panel);
    } else {
      for (int64_t l = 0; l < depth; ++l)
        for (int64_t i = 0; i < count; ++i) to[l * panel + i] = *b.at(l, j + i);
    }
  }
}

// One block of `b` times all rows of `a`.
template <class T>
void outer_block(const Product<T>& p, bool packs_b, T* room) {
  constexpr int64_t panel = panel_width<T>;
  const int64_t whole = p.n / panel * panel;
  Panels<T> b{p.b.data, p.b.row_stride, panel}, edge{p.b.at(0, whole), p.b.row_stride, 0};
  if (packs_b) {
    pack_panels(p.k, p.n, p.b, room);
    b = {room, panel, panel * p.k}, edge = {room + whole * p.k, panel, 0};
  } else if (p.n % lanes<T> != 0) {
    pack_panels(p.k, p.n - whole, p.b.from(0, whole), room);
    edge = {room, panel, 0};
  }

  // Columns of `a` that lie far apart compete for a few sets of the cache, so they are gathered, several strips at a
  // time.
  constexpr int64_t most_gathered = 4 * outer_rows;
  const bool packs_a =
      p.a.row_stride == 1 && p.a.column_stride * p.k * sizeof(T) > 32768 && p.n > 2 * panel && p.m >= most_gathered;
  alignas(64) T gathered[block_depth][most_gathered];
  for (int64_t i = 0, height, top = 0, bottom = 0; i < p.m; i += height) {
    height = next_tile(p.m - i, outer_rows);
    Product<T> strip{height, p.n, p.k, p.a.from(i, 0), {}, p.c + i * p.c_stride, p.c_stride, p.addend.from(i, 0)};
    if (packs_a) {
      if (i + height > bottom) {
        top = std::min(i, p.m - most_gathered), bottom = top + most_gathered;
        for (int64_t l = 0; l < p.k; ++l) std::memcpy(gathered[l], p.a.at(top, l), sizeof gathered[l]);
      }
      strip.a = {&gathered[0][i - top], 1, most_gathered};
    }
    with_count<outer_rows>(height, [&](auto rows) { outer_strip<T, rows>(strip, b, edge); });
  }
}

template <class T>
void by_outer_products(const Product<T>& p) {
  const bool is_small = std::min(p.k, block_depth) * p.b.row_stride * sizeof(T) <= 32768;
  const bool packs_b = p.b.column_stride != 1 || (p.m > 3 * outer_rows && !is_small);

  // A large `b` that is read in place is read a few long rows at a time, which the prefetcher can follow.
  const bool streams_b = !packs_b && !is_small;
  const int64_t depth = even_block(p.k, streams_b ? 16 : block_depth);
  const int64_t width = round_up(even_block(p.n, block_width<T> * (depth > 64 ? 1 : 4)), panel_width<T>);
  std::optional<Scratch<T>> room;
  if (packs_b || p.n % lanes<T> != 0) room.emplace(depth * (packs_b ? width : panel_width<T>));
  for (int64_t j = 0; j < p.n; j += width) {
    for (int64_t l = 0; l < p.k; l += depth) {
      const Matrix<T> addend = l == 0 ? p.addend.from(0, j) : Matrix<T>{p.c + j, p.c_stride};
      outer_block<T>({p.m, std::min(width, p.n - j), std::min(depth, p.k - l), p.a.from(0, l), p.b.from(l, j), p.c + j,
                      p.c_stride, addend},
                     packs_b, room ? room->data() : nullptr);
    }
  }
}

// ---- By dot products ----

// c[i][j] += the dot product of row i of `a` and row j of `b`.
template <class T, int rows, int columns>
[[gnu::noinline]] void dot_tile(int64_t depth, const T* a, int64_t a_stride, const T* b, int64_t b_stride, T* c,
                                int64_t c_stride) {
  Tile<T, rows, columns> tile;
  if constexpr (rows * columns == 1) {  // a single running sum would wait for each addition
    Vec<T> sums[4] = {};
    for (; depth >= 4 * lanes<T>; depth -= 4 * lanes<T>, a += 4 * lanes<T>, b += 4 * lanes<T>)
      unrolled<4>([&](int i) { sums[i] += load(a + i * lanes<T>) * load(b + i * lanes<T>); });
    tile.sums[0][0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  for (; depth >= lanes<T>; depth -= lanes<T>, a += lanes<T>, b += lanes<T>)
    tile.add_products([&](int i) { return load(a + i * a_stride); }, [&](int j) { return load(b + j * b_stride); });
  if (depth > 0)
    tile.add_products([&](int i) { return load_partial(a + i * a_stride, depth); },
                      [&](int j) { return load_partial(b + j * b_stride, depth); });
  tile.add_totals_to(c, c_stride);
}

template <class T>
void start_from_addend(const Product<T>& p) {
  if (p.addend.data == p.c) return;
  for (int64_t i = 0; i < p.m; ++i) {
    T* row = p.c + i * p.c_stride;
    if (p.addend.data && p.addend.column_stride == 1)
      std::copy_n(p.addend.at(i, 0), p.n, row);
    else
      std::fill_n(row, p.n, p.addend.data ? *p.addend.at(i, 0) : T{});
  }
}

template <class T>
void by_dot_products(const Product<T>& p) {
  // A tile's columns of `b` stay in the first-level cache while a block of `a` comes from the second.
  constexpr int64_t deepest = 4096 / sizeof(T), block_height = 8 * outer_rows;
  const int64_t depth = round_up(even_block(p.k, deepest), lanes<T>);
  start_from_addend(p);
  for (int64_t top = 0; top < p.m; top += block_height) {
    const int64_t bottom = std::min(p.m, top + block_height);
    for (int64_t l = 0; l < p.k; l += depth) {
      for (int64_t j = 0, width; j < p.n; j += width) {
        width = p.n - j >= dot_columns ? dot_columns : 1;
        for (int64_t i = top, height; i < bottom; i += height) {
          height = next_tile(bottom - i, dot_rows);
          with_count<dot_rows>(height, [&](auto rows) {
            (width == 1 ? dot_tile<T, rows, 1> : dot_tile<T, rows, dot_columns>)(std::min(depth, p.k - l), p.a.at(i, l),
                                                                                 p.a.row_stride, p.b.at(l, j),
                                                                                 p.b.column_stride,
                                                                                 p.c + i * p.c_stride + j, p.c_stride);
          });
        }
      }
    }
  }
}

// ---- Tiny products, which take less time than choosing tiles would ----

constexpr int64_t tiny_size = 4;

template <class T, int depth>
void tiny_product(int64_t m, int64_t n, const Matrix<T>& a, const Matrix<T>& b, T* c, int64_t c_stride) {
  for (int64_t j = 0; j < n; j += quad_lanes<T>) {
    Vec<T, 16> rows[depth];
    unrolled<depth>([&](int l) {
      const auto at = [&](int lane) { return *b.at(l, std::min(j + lane, n - 1)); };
      if constexpr (quad_lanes<T> == 4)
        rows[l] = Vec<T, 16>{at(0), at(1), at(2), at(3)};
      else
        rows[l] = Vec<T, 16>{at(0), at(1)};
    });
    for (int64_t i = 0; i < m; ++i) {
      Vec<T, 16> sum{};
      unrolled<depth>([&](int l) { sum += *a.at(i, l) * rows[l]; });
      store_first(c + i * c_stride + j, sum, n - j);
    }
  }
}

}  // namespace

template <class T>
void gemm(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, Matrix<T> addend) {
  if (m == 0 || n == 0) return;
  if (std::max({m, n, k}) <= tiny_size && k > 0 && !addend.data)
    return with_count<tiny_size>(k, [&](auto depth) { tiny_product<T, depth>(m, n, a, b, c, c_stride); });
  if (n == 1 && m > 1 && c_stride == 1 && (addend.row_stride == 0 || addend.row_stride == 1))
    return gemm(1, m, k, b.transposed(), a.transposed(), c, m, addend.transposed());  // a row fills the lanes
  const Product<T> p{m, n, k, a, b, c, c_stride, addend};
  if (k == 0) return start_from_addend(p);

  // Summing the lanes of each result costs about as much as transposing 12 elements of `b`.
  const bool prefers_dots = k >= 12 * m || (n < lanes<T> && k >= 4 * lanes<T>) || (m <= 2 && k >= lanes<T>);
  if (a.column_stride == 1 && b.row_stride == 1 && prefers_dots) return by_dot_products(p);
  by_outer_products(p);
}

template void gemm(int64_t, int64_t, int64_t, Matrix<float>, Matrix<float>, float*, int64_t, Matrix<float>);
template void gemm(int64_t, int64_t, int64_t, Matrix<double>, Matrix<double>, double*, int64_t, Matrix<double>);

}  // namespace mg::cpu::inline MG_TARGET
