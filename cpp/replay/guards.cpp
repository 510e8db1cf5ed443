#include "replay/guards.h"

#include "autograd/history.h"

namespace mg::replay {
namespace {

const char* change_in(const Tensor& x, const Looks& was) {
  const History& history = x.history();
  if (x.shape() != was.shape || x.dtype() != was.dtype || x.device() != was.device)
    return "a tensor's shape, dtype or device changed";
  if (x.strides() != was.strides) return "a tensor's strides changed";
  if (history.is_trainable_leaf != was.is_trainable) return "a tensor's requires_grad changed";
  const bool is_ordinary = !history.entry && !history.base && history.leaf_hooks.empty() && !history.is_unlinked_view &&
                           x.impl()->counts_writes && !x.storage().read_only;
  const bool was_ordinary =
      !was.has_history && !was.has_hooks && !was.is_unlinked_view && was.counts_writes && !was.is_read_only;
  return (is_ordinary && was_ordinary) || looks_of(x) == was ? nullptr : "a tensor's hooks or history changed";
}

}  // namespace

// The passes take it that a write to one buffer leaves all others alone.
bool Guards::Range::clashes_with(const Range& other) const {
  return storage == other.storage || (begin < other.end && other.begin < end && (is_written || other.is_written));
}

Guards::Range Guards::range_of(const Storage& storage, const Buffer& buffer) {
  const char* begin = static_cast<const char*>(storage.data);
  return {begin, begin + storage.bytes, &storage, buffer.is_written};
}

Guards::Guards(const Trace& trace) : trace_(trace) {
  for (const Source& source : trace.sources)
    if (trace.buffers[source.buffer].kind == Buffer::input) inputs_.push_back(source.buffer);
  std::ranges::sort(inputs_);
  inputs_.erase(std::unique(inputs_.begin(), inputs_.end()), inputs_.end());

  for (const Buffer& buffer : trace.buffers)
    if (buffer.kind == Buffer::lasting) ranges_.push_back(range_of(*buffer.storage, buffer));
  std::sort(ranges_.begin(), ranges_.end());
  for (const Range& range : ranges_) {
    if (lasting_.empty() || lasting_.back().end <= range.begin) {
      lasting_.push_back(range);
    } else {
      lasting_ones_clash_ |= lasting_.back().clashes_with(range);
      lasting_.back().end = std::max(lasting_.back().end, range.end);
    }
  }
}

bool Guards::inputs_are_apart(const std::vector<Home>& homes) {
  ranges_.clear();
  for (int index : inputs_) ranges_.push_back(range_of(*homes[index].storage, trace_.buffers[index]));
  std::sort(ranges_.begin(), ranges_.end());
  for (auto range = ranges_.begin(); range != ranges_.end(); ++range) {
    const auto clashes_from = [&](auto other, auto end) {
      for (; other != end && other->begin <= range->end; ++other)
        if (range->clashes_with(*other)) return true;
      return false;
    };
    const auto near = std::ranges::lower_bound(lasting_, range->begin, {}, &Range::end);
    if (clashes_from(range + 1, ranges_.end()) || clashes_from(near, lasting_.end())) return false;
  }
  return true;
}

const char* Guards::check(const Tensors& arguments, std::vector<Home>& homes) {
  constexpr const char* aliasing = "other tensors share memory";
  if (arguments.size() != trace_.argument_count) return "the arguments changed";
  for (size_t i = 0; i < trace_.subjects.size(); ++i) {
    const Subject& subject = trace_.subjects[i];
    const Tensor& x = subject_at(trace_, arguments, i);
    if (const char* change = change_in(x, subject.looks)) return change;
    if (bool(x.history().grad) != subject.grad.has_value()) return "a .grad came or went";
    if (subject.grad && change_in(grad_of(x), *subject.grad)) return "a .grad changed its layout or history";
  }
  for (const Source& source : trace_.sources) {
    const Tensor& subject = subject_at(trace_, arguments, source.subject);
    const TensorImpl& x = source.of_grad ? *subject.history().grad : *subject.impl();
    const Buffer& buffer = trace_.buffers[source.buffer];
    const int64_t origin = x.layout.offset * item_size(x.dtype) - source.offset;
    if (source.same_as >= 0 && !subject.is(arguments[source.same_as])) return aliasing;
    if (buffer.kind != Buffer::input) {
      if (x.storage != buffer.storage || origin != buffer.origin) return "a tensor's storage changed";
      continue;
    }
    if (trace_.pins_offsets && (origin != buffer.origin || x.storage->bytes != buffer.bytes))
      return "an argument moved within its storage";
    Home& home = homes[source.buffer];
    char* const base = static_cast<char*>(x.storage->data) + origin;
    if (!home.storage) home = {x.storage, base};
    if (home.storage != x.storage || home.base != base) return aliasing;
  }
  return !lasting_ones_clash_ && inputs_are_apart(homes) ? nullptr : aliasing;
}

}  // namespace mg::replay
