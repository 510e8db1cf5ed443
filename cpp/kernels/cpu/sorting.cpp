#include "kernels/sorting.h"

#include <bit>
#include <limits>

#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/cpu/simd.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::key_of, kernels::KeyOf;

// Short rows: an element's rank is the number that come before it, which a vector counts for many elements at once.
// `keys` is padded to whole vectors.
template <class Key>
void sort_by_counting_ranks(const Key* keys, int64_t length, int64_t k, int64_t* positions) {
  for (int64_t first = 0; first < length; first += lanes<Key>) {
    const int64_t last = std::min<int64_t>(first + lanes<Key>, length);
    const Vec<Key> mine = load(keys + first);
    Mask<Key> rank = Mask<Key>{} + Key(first);  // a true comparison is -1
    for (int64_t j = 0; j < first; ++j) rank += keys[j] > mine;
    for (int64_t j = first; j < last; ++j)
      rank -= (keys[j] < mine) | ((keys[j] == mine) & (Key(j - first) < lane_numbers<Key>()));
    for (int64_t j = last; j < length; ++j) rank -= keys[j] < mine;
    for (int64_t i = first; i < last; ++i)
      if (rank[i - first] < k) positions[rank[i - first]] = i;
  }
}

// A few of many: the best so far are kept in order, and most elements lose to the worst of them at a glance.
constexpr int64_t most_by_insertion = 256;

template <class Key>
void sort_by_insertion(const Key* keys, int64_t length, int64_t k, int64_t* positions) {
  Key best[most_by_insertion];
  const auto insert = [&](int64_t i, int64_t slot) {
    for (; slot > 0 && keys[i] < best[slot - 1]; --slot)
      best[slot] = best[slot - 1], positions[slot] = positions[slot - 1];
    best[slot] = keys[i], positions[slot] = i;
  };
  for (int64_t i = 0; i < k; ++i) insert(i, i);
  for (int64_t first = k; first < length; first += lanes<Key>) {
    if (first + lanes<Key> <= length && !any_lane(load(keys + first) < best[k - 1])) continue;
    for (int64_t i = first; i < std::min(first + lanes<Key>, length); ++i)
      if (keys[i] < best[k - 1]) insert(i, k - 1);
  }
}

// Long rows: one stable pass for each byte of the key, from the lowest.
template <class Key>
void sort_by_radix(const Key* keys, int64_t length, int64_t k, int64_t* positions) {
  using Bits = std::make_unsigned_t<Key>;
  struct Item {
    Bits key, position;
  };
  constexpr int passes = sizeof(Key);
  Scratch<Item> items(2 * length);
  Item *from = items.data(), *to = from + length;
  Bits starts[passes][256] = {};
  for (int64_t i = 0; i < length; ++i) {
    const Bits key = Bits(keys[i]) ^ Bits(std::numeric_limits<Key>::min());
    from[i] = {key, Bits(i)};
    for (int pass = 0; pass < passes; ++pass) ++starts[pass][uint8_t(key >> 8 * pass)];
  }
  for (int pass = 0; pass < passes; ++pass) {
    Bits* start = starts[pass];
    if (start[uint8_t(from[0].key >> 8 * pass)] == Bits(length)) continue;  // all keys share this byte
    Bits total = 0;
    for (int byte = 0; byte < 256; ++byte) total += std::exchange(start[byte], total);
    for (int64_t i = 0; i < length; ++i) to[start[uint8_t(from[i].key >> 8 * pass)]++] = from[i];
    std::swap(from, to);
  }
  for (int64_t i = 0; i < k; ++i) positions[i] = from[i].position;
}

template <class Key>
void sort_keys(const Key* keys, int64_t length, int64_t k, int64_t* positions) {
  if (k <= most_by_insertion && 12 * k <= length) return sort_by_insertion(keys, length, k, positions);
  if (length <= 16 * lanes<Key>) return sort_by_counting_ranks(keys, length, k, positions);
  sort_by_radix(keys, length, k, positions);
}

template <class T>
void sort_rows(const kernels::ArgSort& kernel) {
  using Key = KeyOf<T>;
  const int64_t length = kernel.length, k = kernel.k, padded = round_up(length, lanes<Key>);
  const Key flip = kernel.descending ? -1 : 0;
  const T* in = kernel.in.data<T>();
  int64_t* positions = kernel.positions.data<int64_t>();
  parallel_for(kernel.rows, grain_for(8 * length), [&](int64_t begin, int64_t end) {
    Scratch<Key> scratch(padded);
    Key* keys = scratch.data();
    std::fill(keys + length, keys + padded, 0);
    for (int64_t row = begin; row < end; ++row) {
      const T* values = in + row * length;
      for (int64_t i = 0, count = length; i < count; ++i) keys[i] = key_of(values[i]) ^ flip;
      sort_keys(keys, length, k, positions + row * k);
    }
  });
}

// The key of this rank, a bit at a time from the highest, by counting the keys below each guess. `rank` becomes its
// rank among those that equal it. The keys are overwritten.
template <class Key>
Key key_of_rank(Key* keys, int64_t length, int64_t& rank) {
  using Bits = std::make_unsigned_t<Key>;
  Key low = std::numeric_limits<Key>::min(), below = 0;
  for (int bit = 8 * sizeof(Key) - 1; bit >= 0; --bit) {
    const Key guess = low + Key(Bits(1) << bit);
    Key count = 0;
    for (int64_t i = 0; i < length; ++i) count += keys[i] < guess;
    if (count <= rank) low = guess, below = count;
    if (bit % 16 > 0) continue;
    int64_t kept = 0;  // those that begin with the bits so far
    for (int64_t i = 0; i < length; ++i) {
      const Key key = keys[kept] = keys[i];
      kept += (key ^ low) >> bit == 0;
    }
    length = kept, rank -= std::exchange(below, 0);
  }
  return low;
}

template <class T>
void find_ranks(const kernels::FindRank& kernel) {
  using Key = KeyOf<T>;
  constexpr int64_t short_row = 8 * lanes<Key>;
  parallel_for(kernel.rows, grain_for(8 * kernel.length), [&](int64_t begin, int64_t end) {
    const int64_t length = kernel.length, padded = round_up(length, lanes<Key>);
    Scratch<Key> scratch(padded);
    Key* keys = scratch.data();
    std::fill(keys + length, keys + padded, 0);
    for (int64_t row = begin; row < end; ++row) {
      const T* values = kernel.in.data<T>() + row * length;
      Key numbers = 0;
      for (int64_t i = 0; i < length; ++i) keys[i] = key_of(values[i]), numbers += values[i] == values[i];
      int64_t rank = kernel.rank.value_or((numbers - 1) / 2), position = 0;
      if (length <= short_row) {
        int64_t order[short_row];
        sort_by_counting_ranks(keys, length, length, order);
        position = order[rank];
      } else {
        const Key key = key_of_rank(keys, length, rank);
        while (position + 1 < length && (key_of(values[position]) != key || rank-- > 0)) ++position;
      }
      kernel.positions.data<int64_t>()[row] = position;
    }
  });
}

template <class T>
void search_rows(const kernels::SearchSorted& kernel) {
  const T *sorted = kernel.sorted.data<T>(), *values = kernel.values.data<T>();
  int64_t* positions = kernel.positions.data<int64_t>();
  parallel_for(kernel.rows * kernel.count, grain_for(32), [&](int64_t begin, int64_t end) {
    constexpr int together = 32;
    for (int64_t i = begin, row = begin / kernel.count; i < end; ++row) {
      const T* bounds = sorted + row * kernel.length;
      const int64_t last = std::min(end, (row + 1) * kernel.count);
      for (; i + together <= last; i += together)
        kernels::find_insertion_points<together>(bounds, kernel.length, values + i, kernel.right, positions + i);
      for (; i < last; ++i)
        kernels::find_insertion_points<1>(bounds, kernel.length, values + i, kernel.right, positions + i);
    }
  });
}

// Booleans sort as the bytes that they are.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const ArgSort& kernel) {
  with_type(kernel.in.dtype(), [&]<class T>(T) { cpu::sort_rows<cpu::Stored<T>>(kernel); });
}

template <>
void run<cpu::target>(const FindRank& kernel) {
  with_type(kernel.in.dtype(), [&]<class T>(T) { cpu::find_ranks<cpu::Stored<T>>(kernel); });
}

template <>
void run<cpu::target>(const SearchSorted& kernel) {
  with_type(kernel.sorted.dtype(), [&]<class T>(T) { cpu::search_rows<cpu::Stored<T>>(kernel); });
}

}  // namespace mg::kernels
