// Names the stream that fills one random tensor. A generator hands out numbers 0, 1, 2, ... under its seed.
#pragma once

#include <cstdint>

namespace mg {

struct Draw {
  uint64_t seed, number;
};

}  // namespace mg
