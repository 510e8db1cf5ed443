#include "kernels/cpu/map.h"

#include "kernels/cpu/copy.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/walk.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::Cursor, kernels::max_operands, kernels::Patch, kernels::Strided, kernels::Walk;

constexpr int64_t block_size = 1024;  // elements in a buffer
constexpr int64_t long_row = 64;      // shorter rows are packed together, so that the op's loop is worth entering

// How the op's loop gets at one operand.
enum class Reach {
  direct,    // in place
  repeated,  // one value for a whole span, in a short buffer
  buffered,
};

Reach access_for(const Walk& walk, const Strided& operand, DType dtype, bool stays_in_row) {
  bool is_constant = true, is_flat = true;
  for (int64_t d = walk.shape.size() - 1, stride = 1; d >= 0; stride *= walk.shape[d--]) {
    is_constant &= operand.strides[d] == 0;
    is_flat &= operand.strides[d] == stride;
  }
  if (is_constant || (stays_in_row && operand.strides.back() == 0)) return Reach::repeated;
  const bool is_span = is_flat || (stays_in_row && operand.strides.back() == 1);
  return is_span && operand.dtype == dtype ? Reach::direct : Reach::buffered;
}

// Moves `count` elements of an operand, from the cursor on, into a buffer of `dtype` or out of it.
void transfer(RowCopier copy, Cursor cursor, const Strided& operand, char* buffer, DType dtype, int64_t count,
              bool is_result) {
  while (count > 0) {
    const Patch patch = cursor.patch(count);
    const Place strided(cursor, operand), packed(buffer, dtype, patch.length, 1);
    copy_patch(copy, patch, is_result ? strided : packed, is_result ? packed : strided);
    cursor.advance(patch.count()), buffer = packed.at(patch.rows, 0), count -= patch.count();
  }
}

// A store across two cache lines costs twice as much, so a long span's head goes first, and the rest is aligned.
void run_aligned(const SpanLoop& loop, char* out, const void** in, int inputs, unsigned repeated, int64_t count) {
  constexpr int64_t long_span = 256;
  if (const int64_t bytes = -uintptr_t(out) % vector_bytes; bytes && count >= long_span) {
    const int64_t head = uint32_t(bytes) / uint32_t(item_size(loop.result));
    loop.run(out, in, repeated, head);
    out += head * item_size(loop.result), count -= head;
    for (int i = 0; i < inputs; ++i)
      if (!(repeated >> i & 1))
        in[i] = static_cast<const char*>(in[i]) + head * item_size(i ? loop.others : loop.first);
  }
  loop.run(out, in, repeated, count);
}

// A few contiguous elements of the right dtypes are not worth planning a walk for.
bool run_directly(const kernels::Map& map, const SpanLoop& loop) {
  const auto is_span = [&](const Strided& operand, DType dtype) {
    return operand.dtype == dtype && (operand.strides[0] == 1 || map.shape[0] == 1);
  };
  if (map.shape.size() != 1 || map.shape[0] > elements_per_chunk || !is_span(map.out, loop.result)) return false;
  const void* spans[max_operands];
  for (size_t i = 0; i < map.inputs().size(); ++i) {
    if (!is_span(map.inputs()[i], i == 0 ? loop.first : loop.others)) return false;
    spans[i] = map.sources[i].first();
  }
  loop.run(map.out.data, spans, 0, map.shape[0]);
  return true;
}

}  // namespace

void run_map(const kernels::Map& map, const SpanLoop& loop) {
  if (run_directly(map, loop)) return;
  const Walk walk(map.shape, map.out, map.inputs());
  const bool stays_in_row = walk.row_length() >= long_row;
  const DType dtypes[] = {loop.result, loop.first, loop.others, loop.others, loop.others};
  const int64_t repeat_length =
      std::min<int64_t>(loop.repeat_length, stays_in_row ? walk.row_length() : walk.element_count);
  Reach access[max_operands + 1];
  RowCopier copiers[max_operands + 1];
  bool uses_buffers = false;
  unsigned repeated = 0;
  for (int i = 0; i < walk.operand_count; ++i) {
    const DType stored = walk.operands[i].dtype;
    access[i] = access_for(walk, walk.operands[i], dtypes[i], stays_in_row);
    if (i == 0 && access[i] == Reach::repeated) access[i] = Reach::buffered;  // a result with one element
    if (access[i] != Reach::direct) copiers[i] = i ? row_copier(dtypes[i], stored) : row_copier(stored, dtypes[i]);
    uses_buffers |= access[i] == Reach::buffered;
    if (i > 0 && access[i] == Reach::repeated) repeated |= 1u << (i - 1);
  }

  parallel_for(walk.element_count, elements_per_chunk, [&](int64_t begin, int64_t end) {
    alignas(64) char buffers[max_operands + 1][block_size * sizeof(Complex<double>) + 64];  // 64 staggers cache sets
    const void* held[max_operands + 1] = {};  // whose value each repeated operand's buffer has
    for (Cursor cursor(walk, begin); begin < end;) {
      const int64_t most = uses_buffers ? std::min(end - begin, block_size) : end - begin;
      const Patch patch = stays_in_row ? cursor.patch(most) : Patch{1, most};

      char* rows[max_operands + 1];
      int64_t steps[max_operands + 1];  // in bytes
      for (int i = 0; i < walk.operand_count; ++i) {
        const Strided& operand = walk.operands[i];
        const bool is_packed = access[i] == Reach::buffered;
        const Place place = is_packed ? Place(buffers[i], dtypes[i], patch.length, 1) : Place(cursor, operand);
        rows[i] = place.data, steps[i] = place.row_stride * place.size;
        if (i > 0 && is_packed) transfer(copiers[i], cursor, operand, buffers[i], dtypes[i], patch.count(), false);
      }
      for (int64_t row = 0; row < patch.rows; ++row) {
        const void* spans[max_operands + 1];
        for (int i = 1; i < walk.operand_count; ++i) {
          spans[i] = rows[i] + row * steps[i];
          if (access[i] != Reach::repeated) continue;
          if (held[i] != spans[i]) copiers[i](buffers[i], 1, held[i] = spans[i], 0, repeat_length);
          spans[i] = buffers[i];
        }
        run_aligned(loop, rows[0] + row * steps[0], spans + 1, walk.operand_count - 1, repeated, patch.length);
      }
      if (access[0] == Reach::buffered)
        transfer(copiers[0], cursor, walk.operands[0], buffers[0], dtypes[0], patch.count(), true);
      cursor.advance(patch.count()), begin += patch.count();
    }
  });
}

}  // namespace mg::cpu::inline MG_TARGET
