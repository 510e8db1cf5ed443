// Elementwise work that a replay lets another kernel do on each piece of a tensor, while that is in the cache.
#pragma once

#include <utility>

#include "tensor/tensor.h"

namespace mg::cpu {

struct PieceWork {
  static constexpr int64_t shortest = 256;  // elements that are worth a call

  const void* data;
  int64_t count;
  void (*run)(const void* context, int64_t begin, int64_t end);
  const void* context;

  void operator()(int64_t begin, int64_t end) const { run(context, begin, end); }
};

inline thread_local constinit const PieceWork* waiting_work = nullptr;

// Null unless there is work for `x`. Whoever takes it calls it once for each element, from any thread: after writing
// that element if `x` is a result, and before reading it otherwise.
inline const PieceWork* take_piece_work(const Tensor& x) {
  const bool is_for_x = waiting_work && waiting_work->data == x.data() && waiting_work->count == x.numel();
  return is_for_x ? std::exchange(waiting_work, nullptr) : nullptr;
}

}  // namespace mg::cpu
