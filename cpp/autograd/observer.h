// How the study tools watch the tape. It costs one branch per op while nobody watches.
#pragma once

#include "autograd/entry.h"
#include "seam/value.h"

namespace mg {

// One entry's turn in a backward pass.
struct BackwardStep {
  std::shared_ptr<Entry> entry;
  Tensors grad_outputs, grad_inputs;
};

class BackwardPass;

struct Observer {
  virtual ~Observer() = default;

  // The user's file and line that is running now.
  virtual std::string source() = 0;

  // An entry has joined the tape; it has yet to save its tensors. The observer may give it a watcher.
  virtual void recorded(const std::shared_ptr<Entry>& entry, TensorList inputs, TensorList outputs,
                        Arguments options) = 0;

  // Only an entry's own watcher hears that it has saved a tensor.
  virtual void saved(const Entry& entry) = 0;

  // These go to the entry's watcher, or to the thread's observer if it has none.
  virtual void before_step(const BackwardStep& step) = 0;
  virtual void after_step(const BackwardStep& step, const BackwardPass& pass) = 0;
};

inline thread_local constinit Observer* observer = nullptr;

}  // namespace mg
