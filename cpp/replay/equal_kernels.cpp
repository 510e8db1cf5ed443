// Where a kernel repeats an earlier one on the same values, has its readers take the earlier result.
#include <numeric>
#include <unordered_map>

#include "replay/passes.h"

namespace mg::replay {

void merge_equal_kernels(Trace& trace, std::vector<Step>& dropped) {
  const size_t count = trace.buffers.size();
  std::vector<int> writers(count), writes_so_far(count), stands_for(count);
  std::iota(stands_for.begin(), stands_for.end(), 0);
  for (const Step& step : trace.steps)
    for (const Use& use : step.uses) writers[use.buffer] += use.writes();

  std::unordered_map<std::string, const Step*> earlier;
  int barriers = 0;
  for (Step& step : trace.steps) {
    barriers += step.is_barrier();
    bool may_merge = step.is_pure(), may_go = true;
    std::string key = step.settings;
    for (Use& use : step.uses) {
      use.buffer = stands_for[use.buffer];
      const Buffer& buffer = trace.buffers[use.buffer];
      const int64_t read[] = {use.offset, use.buffer, writes_so_far[use.buffer], buffer.is_foreign() ? barriers : 0};
      const int64_t written[] = {use.offset, buffer.bytes, -1, -1};
      key.append(reinterpret_cast<const char*>(use.writes() ? written : read), sizeof read);
      if (!use.writes()) continue;
      may_merge &= use.access == Access::write && writers[use.buffer] == 1 && !buffer.is_foreign();
      may_go &= buffer.kind == Buffer::temporary;
    }
    for (const Use& use : step.uses) writes_so_far[use.buffer] += use.writes();
    if (!may_merge) continue;
    const auto [found, is_first] = earlier.emplace(std::move(key), &step);
    if (is_first || !may_go) continue;
    for (size_t i = 0; i < step.uses.size(); ++i)
      if (step.uses[i].writes()) stands_for[step.uses[i].buffer] = found->second->uses[i].buffer;
    step.note = "it repeats an earlier kernel";
  }
  move_noted_steps(trace, dropped);
}

}  // namespace mg::replay
