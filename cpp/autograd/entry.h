// One entry of the tape: an op that ran, where its inputs came from, and the rules that give their gradients.
//
// Tensors own their entries and entries own their inputs' entries, so there is no global list to clear: dropping a
// result frees its history. An entry's sequence number is always higher than those of its inputs' entries.
#pragma once

#include <functional>

#include "tensor/tensor.h"

namespace mg {

// Names one result of one entry. It is empty for an input that needs no gradient.
struct Edge {
  std::shared_ptr<Entry> entry;
  int output = 0;
};

// What a gradient must look like.
struct Signature {
  Shape shape;
  DType dtype;
  Device device;

  bool fits(const Tensor& x) const { return x.shape() == shape && x.dtype() == dtype && x.device() == device; }
};

inline Signature signature_of(const Tensor& x) { return {x.shape(), x.dtype(), x.device()}; }

// Gives one input's gradient from the result's. It may return it in a broadcast shape or a wider dtype, and returns
// an undefined tensor for zero. Rules are written in differentiable ops, and write to `g` only if `is_spare(g)`.
using Rule = std::function<Tensor(const Tensor& g)>;

// Gives all gradients at once, for ops with several results or with work to share. `g[i]` is undefined if result i
// was not used, and an input that is not `needed` may be left undefined.
using JointRule = std::function<Tensors(const Tensors& g, const std::vector<bool>& needed)>;

// Sees the finished gradient of one tensor, and may return another in its place.
struct GradientHook {
  virtual ~GradientHook() = default;
  virtual Tensor call(const Tensor& gradient) = 0;
  bool is_removed = false;
  bool follows_accumulation = false;  // it is called with the leaf instead, once its `.grad` is complete
};

// Sees the gradients that a rule found for its inputs, and returns them or others.
using RuleHook = std::function<Tensors(const Tensors& grad_inputs, const Tensors& grad_outputs)>;

// While set, entries keep what this returns in place of each tensor that they save, and call it to get the tensor back.
using SavingHook = std::function<std::function<Tensor()>(const Tensor& x)>;
inline thread_local constinit const SavingHook* saving_hook = nullptr;

class Op;
struct Observer;

// A tensor that a rule will read, and the version that it had when it was saved.
struct SavedTensor {
  Tensor value;  // without history, so that an entry which saves its own result does not own itself
  int64_t version = 0;
  Edge origin;                     // where it came from, unless it is...
  int own_output = -1;             // ...this result of the entry that saves it
  std::function<Tensor()> reload;  // from the saving hook, in place of `value`
};

struct Entry : std::enable_shared_from_this<Entry> {
  struct Input {
    Edge edge;
    Rule rule;
  };
  struct Output {
    explicit Output(const Tensor& x) : signature(x.defined() ? signature_of(x) : Signature{}) {}

    Signature signature;
    std::vector<std::shared_ptr<GradientHook>> hooks;
    std::weak_ptr<TensorImpl> retains_grad;
  };

  const char* op;                   // "mul"
  const char* formula;              // "da = g * b, db = g * a"
  const Op* declaration = nullptr;  // null for a leaf or a Function
  uint64_t sequence;
  SmallVector<Input> inputs;
  SmallVector<Output> outputs;
  JointRule joint_rule;
  std::vector<RuleHook> rule_hooks;
  SmallVector<SavedTensor> saved;
  int64_t saved_bytes = 0;
  bool has_released_saved = false;
  Tensor leaf;                        // for the entry at which a leaf's gradient accumulates
  std::string source;                 // the user's file and line, known only under an observer
  std::shared_ptr<Observer> watcher;  // hears of this entry's backward steps, whenever they come
  Entry* next_to_delete;              // links the queue in which unused entries wait, since freeing must not allocate

  static void* operator new(size_t bytes) { return take_small_block(bytes); }
  static void operator delete(void* block, size_t bytes) { return_small_block(block, bytes); }

  // The gradients of the needed inputs, each in its input's shape and dtype.
  Tensors differentiate(const Tensors& g, const std::vector<bool>& needed);

  // Returns the slot to give to `unpack`. With `follows_data`, an input is read as a later `x.data = y` leaves it.
  int save(const Tensor& x, bool follows_data = true);

  // Raises if the tensor has been released or overwritten. Its history matters only to a higher derivative.
  Tensor unpack(int slot, bool with_history);
  void release_saved();
};

// `op` and `formula` must outlive the entry.
std::shared_ptr<Entry> new_entry(const char* op, const char* formula);

}  // namespace mg
