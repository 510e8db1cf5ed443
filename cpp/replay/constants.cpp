// Runs once the kernels that depend on no input, such as those that make a mask or the basis of a Jacobian.
#include "replay/passes.h"

namespace mg::replay {
namespace {

// A larger one would cost more to fetch than to make, and the plan would have to keep it.
constexpr int64_t largest_constant = 128 << 10, most_in_all = 8 << 20;  // bytes

// The only buffer that a step writes, or -1.
int only_target(const Step& step) {
  int target = -1;
  for (const Use& use : step.uses) {
    if (!use.writes()) continue;
    if (target >= 0 && target != use.buffer) return -1;
    target = use.buffer;
  }
  return target;
}

// Temporaries that are complete before anything else reads them.
std::vector<bool> find_candidates(const Trace& trace) {
  std::vector<bool> is_candidate, was_read(trace.buffers.size());
  for (const Buffer& buffer : trace.buffers)
    is_candidate.push_back(buffer.kind == Buffer::temporary && buffer.bytes <= largest_constant);
  for (const Step& step : trace.steps) {
    const int target = step.is_pure() ? only_target(step) : -1;
    for (const Use& use : step.uses) {
      if (use.writes() && (was_read[use.buffer] || target < 0)) is_candidate[use.buffer] = false;
      if (use.buffer != target) was_read[use.buffer] = true;
    }
  }
  return is_candidate;
}

}  // namespace

void fold_constants(Trace& trace, std::vector<Step>& dropped) {
  std::vector<bool> is_fixed = find_candidates(trace);
  int64_t bytes = 0;
  for (const Step& step : trace.steps) {
    const int target = only_target(step);
    if (target < 0 || !is_fixed[target]) continue;
    const auto is_known = [&](const Use& use) {
      return is_fixed[use.buffer] || trace.buffers[use.buffer].kind == Buffer::constant;
    };
    is_fixed[target] =
        std::ranges::all_of(step.uses, is_known) && (bytes += trace.buffers[target].bytes) <= most_in_all;
  }
  for (Step& step : trace.steps) {
    if (const int target = only_target(step); target < 0 || !is_fixed[target]) continue;
    const std::vector<void**> addresses = addresses_in(*step.launch);
    for (size_t i = 0; i < addresses.size(); ++i) {
      Buffer& buffer = trace.buffers[step.uses[i].buffer];
      if (!buffer.storage) buffer.storage = std::make_shared<Storage>(buffer.bytes, buffer.device);
      buffer.kind = Buffer::constant;
      *addresses[i] = static_cast<char*>(buffer.storage->data) + step.uses[i].offset;
    }
    step.launch->run();
    step.note = "its result is a constant";
  }
  move_noted_steps(trace, dropped);
}

}  // namespace mg::replay
