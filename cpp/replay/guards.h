// Whether the tensors of a call are as they were when a Trace was made. minigrad/replay watches Python's state.
#pragma once

#include "replay/trace.h"

namespace mg::replay {

// Where a buffer is during one call. It keeps the block alive, unless that is the arena.
struct Home {
  std::shared_ptr<Storage> storage;
  char* base = nullptr;
};

class Guards {
 public:
  explicit Guards(const Trace& trace);

  // Null if all is as it was, and then the inputs are in `homes`. Otherwise, what has changed.
  const char* check(const Tensors& arguments, std::vector<Home>& homes);

  const std::vector<int>& inputs() const { return inputs_; }

 private:
  struct Range {
    const char *begin, *end;
    const Storage* storage;
    bool is_written;

    bool operator<(const Range& other) const { return begin < other.begin; }
    bool clashes_with(const Range& other) const;
  };
  static Range range_of(const Storage& storage, const Buffer& buffer);
  bool inputs_are_apart(const std::vector<Home>& homes);

  const Trace& trace_;
  std::vector<int> inputs_;
  std::vector<Range> lasting_, ranges_;  // the first are sorted, and merged where they overlap
  bool lasting_ones_clash_ = false;
};

inline const Tensor& subject_at(const Trace& trace, const Tensors& arguments, size_t index) {
  return index < arguments.size() ? arguments[index] : trace.subjects[index].tensor;
}

}  // namespace mg::replay
