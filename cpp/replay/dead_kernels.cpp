// Drops the kernels whose results nothing reads, such as the loss's value under `func.grad`.
#include "replay/passes.h"

namespace mg::replay {

// A write may cover only a part of its buffer, so it never ends the need for earlier ones.
void drop_dead_kernels(Trace& trace, std::vector<Step>& dropped) {
  std::vector<bool> is_needed;
  for (const Buffer& buffer : trace.buffers) is_needed.push_back(buffer.kind != Buffer::temporary);
  for (auto step = trace.steps.rbegin(); step != trace.steps.rend(); ++step) {
    const auto matters = [&](const Use& use) { return use.writes() && is_needed[use.buffer]; };
    if (step->launch && !step->may_raise && std::ranges::none_of(step->uses, matters)) {
      step->note = "nothing reads its result";
      continue;
    }
    for (const Use& use : step->uses)
      if (use.access != Access::write) is_needed[use.buffer] = true;
  }
  move_noted_steps(trace, dropped);
}

}  // namespace mg::replay
