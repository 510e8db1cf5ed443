#include "kernels/indexing.h"

#include "kernels/cuda/cub_calls.cuh"
#include "kernels/cuda/strided.cuh"

namespace mg::cuda {
namespace {

// The operands of a selection, as positions in an Indexer.
enum { in_table, in_index, in_values, operand_count };

// A selection's dimensions, in two parts. Along `rows` one index serves many different elements of the table, as for
// an embedding's columns; `picks` are the rest.
struct Picker {
  Indexer<operand_count> picks, rows;
  const int64_t* index;
  int64_t length, step;

  Picker(const kernels::Selection& selection, const kernels::Strided& values)
      : index(static_cast<const int64_t*>(selection.index.data)), length(selection.length), step(selection.step) {
    for (int d = 0; d < selection.shape.size(); ++d) {
      const int64_t steps[] = {selection.table.strides[d], selection.index.strides[d], values.strides[d]};
      if (selection.shape[d] != 1)
        (steps[in_index] == 0 && steps[in_table] != 0 ? rows : picks).add_dimension(selection.shape[d], steps);
    }
  }

  // False if the index is out of range, which CheckIndices reports.
  __device__ bool locate(int64_t pick, int64_t row, int64_t (&offsets)[operand_count]) const {
    picks.add_offsets(pick, offsets);
    rows.add_offsets(row, offsets);
    const int64_t position = index[offsets[in_index]] + (index[offsets[in_index]] < 0 ? length : 0);
    offsets[in_table] += position * step;
    return position >= 0 && position < length;
  }
};

template <class T>
void take_as(const kernels::Take& job) {
  const Picker picker(job.from, job.out);
  const int64_t width = picker.rows.count();
  const T* table = static_cast<const T*>(job.from.table.data);
  T* out = static_cast<T*>(job.out.data);
  for_each(picker.picks.count() * width, [=] __device__(int64_t pick) {
    const int64_t row = pop_digit(pick, width);
    int64_t offsets[operand_count] = {};
    const bool is_valid = picker.locate(pick, row, offsets);
    out[offsets[in_values]] = is_valid ? table[offsets[in_table]] : T{};
  });
}

// Picks are sorted by where they write, which makes a run for each element. The last of a run wins, or else its first
// adds them up. So that a long run is shared among threads, the order is cut into pieces, and the part of a run with
// which a piece begins is summed beforehand.
template <class T>
void put_as(const kernels::Put& job) {
  const Picker picker(job.to, job.values);
  const int64_t count = picker.picks.count(), width = picker.rows.count();
  if (count * width == 0) return;
  uint64_t beyond_table = job.to.length * job.to.step + 1;
  for (int d = 0; d < job.to.shape.size(); ++d) beyond_table += job.to.shape[d] * job.to.table.strides[d];

  SortedPairs pairs(count);
  uint64_t *targets = pairs.keys(), *picks = pairs.values();
  for_each(count, [=] __device__(int64_t pick) {
    int64_t offsets[operand_count] = {};
    targets[pick] = picker.locate(pick, 0, offsets) ? offsets[in_table] : beyond_table, picks[pick] = pick;
  });
  pairs.sort(std::bit_width(beyond_table));

  targets = pairs.keys(), picks = pairs.values();
  T* table = static_cast<T*>(job.to.table.data);
  const T* values = static_cast<const T*>(job.values.data);
  if (!job.accumulate) {
    return for_each(count * width, [=] __device__(int64_t i) {
      int64_t offsets[operand_count] = {};
      const int64_t row = pop_digit(i, width);
      if ((i + 1 == count || targets[i + 1] != targets[i]) && picker.locate(picks[i], row, offsets))
        table[offsets[in_table]] = values[offsets[in_values]];
    });
  }

  const int piece_bits = std::max<int>(std::bit_width(uint64_t(count)) / 2, 5);
  const int64_t pieces = ceil_div(count, int64_t{1} << piece_bits);
  const auto add_to_end_of_piece = [=] __device__(T total, int64_t first, int64_t row) {
    const int64_t end = std::min(count, ((first >> piece_bits) + 1) << piece_bits);
    for (int64_t i = first; i < end && targets[i] == targets[first]; ++i) {
      int64_t offsets[operand_count] = {};
      picker.picks.add_offsets(picks[i], offsets);
      picker.rows.add_offsets(row, offsets);
      total = T(total + values[offsets[in_values]]);
    }
    return total;
  };
  const Buffer<T> buffer(pieces * width);
  T* beginnings = buffer.data();
  for_each((pieces - 1) * width, [=] __device__(int64_t piece) {
    const int64_t row = pop_digit(piece, width), first = (piece + 1) << piece_bits;
    if (targets[first - 1] == targets[first])
      beginnings[(piece + 1) * width + row] = add_to_end_of_piece(T{}, first, row);
  });
  for_each(count * width, [=] __device__(int64_t first) {
    int64_t offsets[operand_count] = {};
    const int64_t row = pop_digit(first, width);
    if ((first > 0 && targets[first - 1] == targets[first]) || !picker.locate(picks[first], row, offsets)) return;
    T total = add_to_end_of_piece(table[offsets[in_table]], first, row);
    for (int64_t piece = (first >> piece_bits) + 1; piece < pieces && targets[piece << piece_bits] == targets[first];
         ++piece)
      total = T(total + beginnings[piece * width + row]);
    table[offsets[in_table]] = total;
  });
}

void take(const kernels::Take& job) {
  with_any_type(job.out.dtype, [&]<class T>(T) { take_as<T>(job); });
}

void put(const kernels::Put& job) {
  with_any_type(job.values.dtype, [&]<class T>(T) { put_as<T>(job); });
}

struct Earlier {
  __device__ int64_t operator()(int64_t a, int64_t b) const { return a < b ? a : b; }
};

void check_indices(const kernels::CheckIndices& job) {
  const int64_t *index = data<int64_t>(job.index), count = job.index.numel();
  const kernels::IndexBounds bounds = job.bounds;
  Fault* fault = pending_fault();
  reduce_each(
      1, count, Neighbours::in_one_item, count,
      [=] __device__(int64_t, int64_t i) { return bounds.admits(index[i]) ? count : i; }, Earlier{},
      [=] __device__(int64_t, int64_t first_bad) {
        if (first_bad < count) fault->report(bounds, index[first_bad]);
      });
}

void count_true(const kernels::CountTrue& job) {
  const uint8_t* mask = data<uint8_t>(job.mask);
  const Buffer<int64_t> buffer(1);
  int64_t* count = buffer.data();
  sum_each<int64_t>(
      1, job.mask.numel(), Neighbours::in_one_item,
      [=] __device__(int64_t, int64_t i) { return int64_t{mask[i] != 0}; },
      [=] __device__(int64_t, int64_t total) { *count = total; });
  cuda_runtime->download(job.count.data(), count, sizeof(int64_t));
}

void find_true(const kernels::FindTrue& job) {
  const int64_t count = job.mask.numel(), found = job.out.size(0);
  if (found == 0) return;
  const uint8_t* mask = data<uint8_t>(job.mask);
  const Buffer<int64_t> buffer(count);
  int64_t *ranks = buffer.data(), *out = data<int64_t>(job.out);
  for_each(count, [=] __device__(int64_t i) { ranks[i] = mask[i] != 0; });
  running_totals(ranks, count);

  Indexer<1> shape;
  for (int64_t size : job.mask.shape()) shape.add_dimension(size, {0});
  for_each(count, [=] __device__(int64_t i) {
    if (!mask[i] || ranks[i] > found) return;
    int64_t* position = out + (ranks[i] - 1) * shape.ndim;
    for (int d = shape.ndim - 1; d >= 0; --d) position[d] = pop_digit(i, shape.sizes[d]);
  });
}

template <class T>
void keep_band_as(const kernels::KeepBand& job) {
  const int64_t rows = job.out.size(-2), columns = job.out.size(-1), lowest = job.lowest, highest = job.highest;
  const T* in = data<T>(job.in);
  T* out = data<T>(job.out);
  for_each(job.out.numel(), [=] __device__(int64_t i) {
    int64_t rest = i;
    const int64_t column = pop_digit(rest, columns), offset = column - pop_digit(rest, rows);
    out[i] = offset >= lowest && offset <= highest ? in[i] : T{};
  });
}

void keep_band(const kernels::KeepBand& job) {
  with_type(job.out.dtype(), [&]<class T>(T) { keep_band_as<T>(job); });
}

const Provide provided(take, put, check_indices, count_true, find_true, keep_band);

}  // namespace
}  // namespace mg::cuda
