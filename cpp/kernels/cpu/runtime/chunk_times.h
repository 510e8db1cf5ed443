// Timing each chunk of each job, from which benchmarks/scaling.py projects the speed on many cores.
#pragma once

#include <vector>

namespace mg::cpu {

// While set, this thread runs its jobs alone, and adds a list of seconds for each.
inline thread_local constinit std::vector<std::vector<double>>* chunk_times = nullptr;

}  // namespace mg::cpu
