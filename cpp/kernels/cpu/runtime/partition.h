// How finely products and convolutions cut their work for the thread pool.
#pragma once

#include "tensor/shape.h"

namespace mg::cpu {

// Each chunk repeats some packing, so their number, a power of two, grows only with the square root of the work
// until there are enough for 16 threads, and then with the cube root.
inline int64_t chunks_for(double multiplications) {
  if (multiplications < 1 << 20) return 1;  // moving the data to another core would take longer
  int64_t chunks = 1;
  for (double enough = 1 << 18; multiplications >= enough && chunks < 1024; enough *= chunks > 2 && chunks < 32 ? 4 : 8)
    chunks *= 2;
  return chunks;
}

// Part number `index` is the items in [begin, end).
struct Part {
  int64_t index, begin, end;

  int64_t size() const { return end - begin; }
};

// Reads `chunk` as a number with one digit for each loop that is cut. Removes the lowest digit, and returns that part
// among `parts` nearly equal ones of `count` items. Parts start at multiples of `unit`.
inline Part take_part(int64_t& chunk, int64_t parts, int64_t count, int64_t unit = 1) {
  if (parts == 1) return {0, 0, count};
  const int64_t index = chunk % parts, units = ceil_div(count, unit);
  const auto start = [&](int64_t i) { return std::min(count, (units / parts * i + units % parts * i / parts) * unit); };
  chunk /= parts;
  return {index, start(index), start(index + 1)};
}

}  // namespace mg::cpu
