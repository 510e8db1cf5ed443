// Where the CUDA backend hooks in, to run a stretch of launches as one graph.
//
// A stretch is consecutive launches on the GPU. A call on the host (an optimizer's step, a check), a kernel on the CPU,
// a Transfer or a random kernel ends it, and runs by itself. So nothing in a stretch's kernels changes from call to
// call, apart from addresses. The arena and lasting tensors stay put, while arguments and results may move: `addresses`
// has those that the stretch uses, and equal addresses mean equal launches.
#pragma once

#include "replay/passes.h"

namespace mg::replay {

struct Stretch {
  virtual ~Stretch() = default;
  virtual void run(std::span<char* const> addresses) = 0;
};

struct StretchStep {
  const kernels::Launch* launch;
  std::vector<int> after;  // the earlier ones that it must wait for
};

inline std::unique_ptr<Stretch> (*make_cuda_stretch)(const std::vector<StretchStep>& steps) = nullptr;

// The trace's steps from `first` up to `end`.
std::vector<StretchStep> order_stretch(const Trace& trace, const Arenas& arenas, size_t first, size_t end);

}  // namespace mg::replay
