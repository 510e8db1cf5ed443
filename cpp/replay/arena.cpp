// Lays the temporaries out in one block, each from its first use to its last.
#include <map>
#include <set>

#include "replay/passes.h"

namespace mg::replay {
namespace {

// An allocator of offsets. It takes the smallest gap that fits, and joins neighbouring gaps.
class Line {
 public:
  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, start] = *fit;
      remove(start);
      if (size > bytes) add(start + bytes, size - bytes);
      return start;
    }
    int64_t start = length_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == length_)
      remove(start = gaps_.rbegin()->first);
    length_ = start + bytes;
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    if (const auto next = gaps_.find(start + bytes); next != gaps_.end()) bytes += remove(next->first);
    if (auto before = gaps_.lower_bound(start); before != gaps_.begin() && (--before)->first + before->second == start)
      bytes += remove(start = before->first);
    add(start, bytes);
  }

  int64_t length() const { return length_; }

 private:
  void add(int64_t start, int64_t bytes) { gaps_[start] = bytes, by_size_.emplace(bytes, start); }
  int64_t remove(int64_t start) {
    const int64_t bytes = gaps_.extract(start).mapped();
    by_size_.erase({bytes, start});
    return bytes;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t length_ = 0;
};

int64_t room_for(const Buffer& buffer) {
  return round_up(std::max<int64_t>(buffer.bytes, 1), buffer.device == Device::cpu ? 64 : 256);
}

}  // namespace

Arenas place_temporaries(const Trace& trace) {
  std::vector<int> uses_left(trace.buffers.size());
  for (const Step& step : trace.steps)
    for (const Use& use : step.uses) ++uses_left[use.buffer];

  Arenas arenas{std::vector<int64_t>(trace.buffers.size(), -1)};
  Line lines[2];
  // Kernels that share memory cannot run side by side, so a GPU's temporaries share none until they take this much.
  constexpr int64_t unshared_bytes = 128 << 20;
  const auto is_shared = [&](const Buffer& buffer) {
    return buffer.device == Device::cpu || lines[int(buffer.device)].length() > unshared_bytes;
  };
  for (const Step& step : trace.steps) {
    for (const Use& use : step.uses)
      if (const Buffer& buffer = trace.buffers[use.buffer];
          buffer.kind == Buffer::temporary && arenas.offsets[use.buffer] < 0)
        arenas.offsets[use.buffer] = lines[int(buffer.device)].take(room_for(buffer));
    for (const Use& use : step.uses)
      if (const Buffer& buffer = trace.buffers[use.buffer];
          buffer.kind == Buffer::temporary && --uses_left[use.buffer] == 0 && is_shared(buffer))
        lines[int(buffer.device)].give_back(arenas.offsets[use.buffer], room_for(buffer));
  }
  for (int device : {0, 1}) arenas.bytes[device] = lines[device].length();
  return arenas;
}

}  // namespace mg::replay
