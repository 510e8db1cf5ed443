#include "replay/stretch.h"

#include <map>

namespace mg::replay {
namespace {

// Who last wrote a piece of memory, and who has read it since.
struct Users {
  int writer = -1;
  std::vector<int> readers;

  void add(int step, bool writes, std::vector<int>& after) {
    after.push_back(writer);
    if (!writes) return readers.push_back(step);
    std::ranges::copy(std::exchange(readers, {}), std::back_inserter(after));
    writer = step;
  }
};

}  // namespace

std::vector<StretchStep> order_stretch(const Trace& trace, const Arenas& arenas, size_t first, size_t end) {
  std::map<int, Users> of_buffer;
  std::map<int64_t, Users> of_arena{{0, {}}};  // each entry reaches to the next
  Users of_errors;                             // the first is the one that is raised
  const auto cut_at = [&](int64_t offset) {
    return of_arena.emplace(offset, std::prev(of_arena.upper_bound(offset))->second).first;
  };
  std::vector<StretchStep> steps;
  for (int i = 0; first + i < end; ++i) {
    const Step& step = trace.steps[first + i];
    std::vector<int> after;
    if (step.may_raise) of_errors.add(i, true, after);
    for (const Use& use : step.uses) {
      const int64_t offset = arenas.offsets[use.buffer];
      if (offset < 0) {
        of_buffer[use.buffer].add(i, use.writes(), after);
        continue;
      }
      const auto last = cut_at(offset + trace.buffers[use.buffer].bytes);
      for (auto piece = cut_at(offset); piece != last; ++piece) piece->second.add(i, use.writes(), after);
    }
    std::erase_if(after, [&](int other) { return other < 0 || other == i; });
    steps.push_back({step.launch.get(), std::move(after)});
  }
  return steps;
}

}  // namespace mg::replay
