// The improvements that a Trace gets before it is replayed. None changes a bit of any result, or the order in which
// anything happens that the caller can see. Each takes time in proportion to the number of steps, or nearly.
#pragma once

#include <utility>

#include "replay/trace.h"

namespace mg::replay {

// Each of these three leaves a note on the steps that it removes, and moves them to `dropped`.
void drop_dead_kernels(Trace& trace, std::vector<Step>& dropped);
void fold_constants(Trace& trace, std::vector<Step>& dropped);
void merge_equal_kernels(Trace& trace, std::vector<Step>& dropped);

void pool_before_relu(Trace& trace);
void fuse_elementwise_kernels(Trace& trace);
void write_in_place(Trace& trace);
void join_chains_to_neighbours(Trace& trace);

// The offset of each temporary in the arena of its device, where those that are never needed at once share memory.
struct Arenas {
  std::vector<int64_t> offsets;  // -1 for a buffer that is not there
  int64_t bytes[2] = {};
};
Arenas place_temporaries(const Trace& trace);

// Moves the steps that have a note.
inline void move_noted_steps(Trace& trace, std::vector<Step>& dropped) {
  for (Step& step : trace.steps)
    if (!step.note.empty()) dropped.push_back(std::exchange(step, {}));
  std::erase_if(trace.steps, [](const Step& step) { return !step.launch && !step.call && step.assignments.empty(); });
}

}  // namespace mg::replay
