// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random bits as a pure function of a key and a counter.
//
// Any thread can compute any part of a stream, so a sample depends on its position alone and never on how the work
// was divided among threads or vector lanes.
#pragma once

#include "kernels/lanes.h"
#include "tensor/draw.h"

namespace mg {

template <class Bits>
struct PhiloxBlock {
  Bits first, second;
};

// The 128 bits for one counter, or for each in a vector of them. `Bits` is uint64_t or a vector of it, and
// `multiply(x, factor)` gives the full product of the low half of x: whatever collects in a high half is ignored.
template <class Bits>
MG_INLINE PhiloxBlock<Bits> philox(Draw draw, Bits counter, auto multiply) {
  Bits a = counter, b = counter >> 32, c = math::splat<Bits>(draw.number), d = c >> 32;
  uint64_t key_low = draw.seed, key_high = draw.seed >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    const Bits left = multiply(a, 0xD2511F53u), right = multiply(c, 0xCD9E8D57u);
    a = (right >> 32) ^ (b ^ key_low);
    b = right;
    c = (left >> 32) ^ (d ^ key_high);
    d = left;
    key_low += 0x9E3779B9u;
    key_high += 0xBB67AE85u;
  }
  return {(a & 0xFFFFFFFFu) | b << 32, (c & 0xFFFFFFFFu) | d << 32};
}

// A stream is cut into groups of this many counters: their first 64 bits in order, and then their second.
inline constexpr int counters_per_group = 16;

}  // namespace mg
