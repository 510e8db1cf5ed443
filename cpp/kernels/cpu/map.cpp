#include "kernels/cpu/map.h"

#include "kernels/cpu/copy.h"
#include "kernels/cpu/runtime/thread_pool.h"
#include "kernels/walk.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::Cursor, kernels::max_operands, kernels::Strided, kernels::Walk;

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
void transfer(Cursor cursor, const Strided& operand, char* buffer, DType dtype, int64_t count, bool is_result) {
  const RowCopier copy = is_result ? row_copier(operand.dtype, dtype) : row_copier(dtype, operand.dtype);
  while (count > 0) {
    const int64_t length = std::min(count, cursor.left_in_row());
    if (is_result)
      copy(cursor.address(operand), operand.strides.back(), buffer, 1, length);
    else
      copy(buffer, 1, cursor.address(operand), operand.strides.back(), length);
    cursor.advance(length), buffer += length * item_size(dtype), count -= length;
  }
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
  Reach access[max_operands + 1];
  bool uses_buffers = false;
  unsigned repeated = 0;
  for (int i = 0; i < walk.operand_count; ++i) {
    access[i] = access_for(walk, walk.operands[i], dtypes[i], stays_in_row);
    uses_buffers |= access[i] == Reach::buffered;
    if (i > 0 && access[i] == Reach::repeated) repeated |= 1u << (i - 1);
  }

  parallel_for(walk.element_count, elements_per_chunk, [&](int64_t begin, int64_t end) {
    alignas(64) char buffers[max_operands + 1][block_size * sizeof(Complex<double>) + 64];  // 64 staggers cache sets
    const void* held[max_operands + 1] = {};  // whose value each repeated operand's buffer has
    for (Cursor cursor(walk, begin); begin < end;) {
      int64_t count = end - begin;
      if (uses_buffers) count = std::min(count, block_size);
      if (stays_in_row) count = std::min(count, cursor.left_in_row());

      void* spans[max_operands + 1];
      for (int i = 0; i < walk.operand_count; ++i) {
        spans[i] = access[i] == Reach::direct ? cursor.address(walk.operands[i]) : buffers[i];
        if (i > 0 && access[i] == Reach::buffered)
          transfer(cursor, walk.operands[i], buffers[i], dtypes[i], count, false);
        if (access[i] == Reach::repeated && held[i] != cursor.address(walk.operands[i])) {
          held[i] = cursor.address(walk.operands[i]);
          row_copier(dtypes[i], walk.operands[i].dtype)(buffers[i], 1, held[i], 0,
                                                        std::min<int64_t>(loop.repeat_length, end - begin));
        }
      }
      loop.run(spans[0], spans + 1, repeated, count);
      if (access[0] != Reach::direct) transfer(cursor, walk.operands[0], buffers[0], dtypes[0], count, true);
      cursor.advance(count), begin += count;
    }
  });
}

}  // namespace mg::cpu::inline MG_TARGET
