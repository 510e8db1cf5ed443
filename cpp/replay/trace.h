// One call of a function, as data: its kernels in order, the memory that they share, and what the call assumed.
//
//   recorder.cpp   makes a Trace while the function runs plainly
//   passes.h       improve it
//   plan.cpp       runs it, if guards.cpp finds that its assumptions still hold
#pragma once

#include <optional>

#include "kernels/launch.h"

namespace mg::replay {

using kernels::Access;

// A block of memory. Offsets into it are in bytes, and count from `origin`.
struct Buffer {
  enum Kind {
    temporary,  // made and dropped within a call; it lives in the arena
    result,     // made anew for each call, because the caller gets it
    constant,   // the plan's own, and never written
    input,      // an argument's or an old gradient's, so it may be another block each time
    lasting,    // the same block each time, such as a parameter's
  };
  Kind kind;
  int64_t bytes;
  Device device;
  std::shared_ptr<Storage> storage;  // of a constant or a lasting one
  int64_t origin = 0;                // for an input, where its first tensor starts
  int64_t counted_writes = 0;        // how far a call raises its version
  bool is_written = false;           // by a kernel or an optimizer

  bool is_foreign() const { return kind == input || kind == lasting; }
};

struct Use {
  int buffer;
  int64_t offset;
  Access access;

  bool writes() const { return access != Access::read; }
};

// A tensor, without its memory.
struct Place {
  int buffer;
  int64_t offset;
  Shape shape, strides;
  DType dtype;
};

// What a function can learn of a tensor without reading its values.
struct Looks {
  Shape shape, strides;
  DType dtype;
  Device device;
  bool is_trainable, has_history, is_spent, has_hooks, is_unlinked_view, counts_writes, is_read_only;

  bool operator==(const Looks&) const = default;
};

Looks looks_of(const Tensor& x);

// A tensor that is older than the call, and that the function met. The arguments come first.
struct Subject {
  Tensor tensor;  // undefined for an argument
  Looks looks;
  std::optional<Looks> grad;
};

// Says that a subject, or its gradient, starts at this place.
struct Source {
  int subject;
  bool of_grad;
  int buffer;
  int64_t offset;
  int same_as = -1;  // an earlier argument that is the same tensor
};

// The function left a subject with this `.grad` and this `requires_grad`.
struct Assignment {
  int subject;
  bool is_trainable, changes_grad;
  std::optional<Place> grad;
};

// A field of a kernel that names the `offset`-th draw since the call began.
struct DrawUse {
  Draw* field;
  int stream;
  uint64_t offset;
};

// A launch, a call on the host, or else some assignments.
struct Step {
  std::unique_ptr<kernels::Launch> launch;  // its operands are placeholders
  std::vector<Use> uses;                    // for a launch, in the order of its `operands`
  std::string settings;                     // the bytes of its other fields
  std::vector<DrawUse> draws;

  std::unique_ptr<kernels::HostCall> call;
  std::vector<Place> arguments;
  bool grad_mode = false;

  std::vector<Assignment> assignments;

  bool may_raise = false;
  std::vector<uint64_t> drawn;  // if it may raise: how far each stream has come by then
  int line = -1;                // Python's number for the user's line
  std::string note;             // what the passes did to it

  // Whether it may write to any foreign buffer.
  bool is_barrier() const { return call && call->owner; }
  bool is_pure() const { return launch && !may_raise && draws.empty(); }
};

struct Output {
  enum Kind { made, subject, grad_of_subject, earlier_output };
  Kind kind;
  int index;  // unless it is made
  Place place;
  bool is_trainable, is_spent;
};

// A generator. The function takes `advance` draws from it.
struct Stream {
  std::shared_ptr<Draw> next;
  uint64_t advance = 0;
};

struct Trace {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Subject> subjects;
  std::vector<Source> sources;
  std::vector<Stream> streams;
  std::vector<Output> outputs;
  size_t argument_count = 0;
  bool pins_offsets = false;  // the function looked at where its arguments lie in their storage
};

// The kernel of a step, if it is a `Kernel`.
template <class Kernel>
Kernel* kernel_of(const Step& step) {
  const kernels::Launch* launch = step.launch.get();
  const bool is_one = launch && typeid(*launch) == typeid(kernels::LaunchOf<Kernel>);
  return is_one ? &static_cast<kernels::LaunchOf<Kernel>&>(*step.launch).kernel : nullptr;
}

// Stands for some memory in an Address, until a plan gives it a place.
const std::shared_ptr<Storage>& placeholder();

// The address in each operand of a launch, in the order of its uses.
std::vector<void**> addresses_in(kernels::Launch& launch);

// "MatrixProduct", "tanh" or "optimizer.step".
std::string name_of(const Step& step);

// A hash of each step and, last, one of all the rest. Calls that did the same thing have the same ones.
std::vector<size_t> fingerprints_of(const Trace& trace);

}  // namespace mg::replay
