// The backward pass: the chain rule, applied to the tape's entries from the newest to the oldest.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "autograd/observer.h"

namespace mg {

struct BackwardOptions {
  bool retain_graph = false;    // keep saved tensors for another pass
  bool create_graph = false;    // record the pass, so that its results can be differentiated
  Tensors targets;              // find only these tensors' gradients; if empty, every leaf's
  bool accumulate = true;       // add them to `.grad`, rather than keep them for `target_gradients`
  bool leaves_last = false;     // reach no leaf before the end, so that a pass can be abandoned without a trace
  bool finds_tangents = false;  // of gradients, under forward mode; a hook could not change those consistently
  bool fills_retained = false;  // even without `accumulate`, a result that retains its gradient gets its `.grad`
};

// Raises unless a pass can start from root `i` with this gradient, which must have `shape` if it is defined.
void check_root(size_t i, const Tensor& root, const Tensor& gradient, const Shape& shape);

// All of a pass's state lives here, so passes may nest, run on several threads, or be abandoned halfway.
class BackwardPass {
 public:
  // An undefined gradient stands for 1, and needs a root with one element.
  BackwardPass(const Tensors& roots, const Tensors& gradients, BackwardOptions options);

  bool is_done() const { return waiting_.empty(); }
  const std::shared_ptr<Entry>& next_entry() const { return waiting_.begin()->second.entry; }

  // Differentiates the newest entry that has received a gradient.
  BackwardStep step();

  // In the order of the targets; undefined for one that the roots do not depend on.
  const Tensors& target_gradients() const { return target_gradients_; }
  bool has_targets() const { return !options_.targets.empty(); }

  // Tells this pass from every other.
  int64_t number() const { return number_; }

 private:
  void find_paths_to_targets(const Tensors& roots);
  bool is_needed(const Entry* entry) const;
  void send(const Edge& edge, Tensor gradient);
  void deliver(Entry& entry, int output, Tensor& gradient);

  static inline int64_t pass_count_ = 0;
  const int64_t number_ = ++pass_count_;
  BackwardOptions options_;
  // By sequence number, newest first.
  std::map<uint64_t, BackwardStep, std::greater<>, Recycler<std::pair<const uint64_t, BackwardStep>>> waiting_;
  std::vector<Edge> target_edges_;
  std::unordered_multimap<const Entry*, size_t> targets_at_;
  std::unordered_set<const Entry*> leads_to_target_;
  Tensors target_gradients_;
};

}  // namespace mg
