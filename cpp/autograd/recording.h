// How an op puts itself on the tape, once it has computed its result:
//
//   if (Recording entry{mm_op, {a, b}, out}) {
//     if (entry.needs(0)) entry.rule(0, [b = entry.save(b)](const Tensor& g) { return mm(g, t(b)); });
//     if (entry.needs(1)) entry.rule(1, [a = entry.save(a)](const Tensor& g) { return mm(t(a), g); });
//   }
//
// A rule captures shapes and numbers by value, and tensors only through `save`. While a rule runs, `grad_enabled`
// says whether the backward pass is itself being recorded.
#pragma once

#include "autograd/grad_mode.h"
#include "autograd/history.h"
#include "autograd/observer.h"
#include "seam/op.h"

namespace mg {

// What a rule captures in place of a tensor. It turns back into one where a tensor is expected.
class Saved {
 public:
  Saved() = default;
  Saved(Entry* entry, int slot) : entry_(entry), slot_(slot) {}
  operator Tensor() const { return entry_ ? entry_->unpack(slot_, grad_enabled) : Tensor(); }

 private:
  Entry* entry_ = nullptr;
  int slot_ = 0;
};

// Whether an op on these inputs would be recorded.
inline bool needs_recording(TensorList inputs) {
  return grad_enabled && std::any_of(inputs.begin(), inputs.end(), requires_grad);
}

// Whether a rule must be written in ops, and not launch a fused kernel: its pass is being recorded, or transformed.
inline bool rules_must_compose() { return grad_enabled || any_interceptor(&Interceptor::is_transform); }

class Recording {
 public:
  // `inputs` are the op's tensor arguments, undefined ones included, and `options` are the others, each in the order of
  // its signature: together they let an observer repeat the call. `outputs` are new tensors; the floating ones get the
  // entry as their history.
  Recording(const Op& op, TensorList inputs, TensorList outputs, const auto&... options) {
    if (!needs_recording(inputs)) return;
    begin(op.name.c_str(), op.declaration.formula, inputs, outputs);
    entry_->declaration = &op;
    if (observer) [[unlikely]]
      report(inputs, outputs, options...);
  }

  // For a Function, which has no declaration.
  Recording(const char* name, const char* formula, TensorList inputs, TensorList outputs) {
    if (!needs_recording(inputs)) return;
    begin(name, formula, inputs, outputs);
    if (observer) report(inputs, outputs);
  }

  explicit operator bool() const { return entry_ != nullptr; }
  const std::shared_ptr<Entry>& entry() const { return entry_; }

  bool needs(int input) const { return entry_->inputs[input].edge.entry != nullptr; }

  // An input, a result or any other tensor; an undefined one comes back undefined.
  Saved save(const Tensor& x) { return x.defined() ? Saved(entry_.get(), entry_->save(x)) : Saved(); }

  // The same, for an input of which PyTorch saves a view: a later `x.data = y` then leaves the saved values alone.
  Saved save_view(const Tensor& x) { return Saved(entry_.get(), entry_->save(x, false)); }

  void rule(int input, Rule rule) { entry_->inputs[input].rule = std::move(rule); }
  void joint_rule(JointRule rule) { entry_->joint_rule = std::move(rule); }

 private:
  void begin(const char* name, const char* formula, TensorList inputs, TensorList outputs);

  [[gnu::noinline, gnu::cold]] void report(TensorList inputs, TensorList outputs, const auto&... options) {
    const Value values[] = {Value(options)..., Value()};
    Observer* const watching = observer;
    entry_->source = watching->source();
    watching->recorded(entry_, inputs, outputs, {values, sizeof...(options)});
  }

  std::shared_ptr<Entry> entry_;
};

}  // namespace mg
