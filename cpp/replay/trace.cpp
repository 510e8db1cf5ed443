#include "replay/trace.h"

#include <cxxabi.h>

#include <unordered_set>

#include "autograd/history.h"
#include "kernels/chain.h"
#include "ops/elementwise.h"

namespace mg::replay {
namespace {

// Whether a backward pass from here would meet an entry that has freed what it saved, and so raise.
bool is_spent(const Entry* root) {
  if (root->has_released_saved) return true;
  std::unordered_set<const Entry*> seen;
  for (std::vector<const Entry*> waiting{root}; !waiting.empty();) {
    const Entry* entry = waiting.back();
    waiting.pop_back();
    if (entry->has_released_saved) return true;
    for (const Entry::Input& input : entry->inputs)
      if (input.edge.entry && seen.insert(input.edge.entry.get()).second) waiting.push_back(input.edge.entry.get());
  }
  return false;
}

std::string op_name(int op) {
  return op == kernels::Chain::copy_op ? "copy" : ElementwiseOp{ElementwiseOp::Index(op)}.declaration().name;
}

std::string name_of(const kernels::Launch& launch) {
  if (const auto* map = dynamic_cast<const kernels::LaunchOf<kernels::Map>*>(&launch)) return op_name(map->kernel.op);
  if (const auto* chained = dynamic_cast<const kernels::LaunchOf<kernels::Chain>*>(&launch)) {
    const kernels::Chain& chain = chained->kernel;
    std::string names;
    for (const auto& link : chain.links) names += (names.empty() ? "" : " + ") + op_name(link.op);
    if (!chain.companion) return names;
    return chain.is_prologue ? names + " + " + name_of(*chain.companion) : name_of(*chain.companion) + " + " + names;
  }
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(typeid(launch).name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = demangled.get();  // mg::kernels::LaunchOf<mg::kernels::Name>
  const size_t start = name.rfind(':') + 1;
  return name.substr(start, name.size() - 1 - start);
}

class Hasher {
 public:
  void add(const auto&... values) { (one(values), ...); }
  size_t take() { return std::hash<std::string>{}(std::exchange(bytes_, {})); }

 private:
  template <class T>
    requires std::is_scalar_v<T>
  void one(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void one(const std::string& text) { one(text.size()), bytes_ += text; }
  void one(const Shape& shape) {
    one(shape.size());
    for (int64_t size : shape) one(size);
  }
  void one(const Place& place) { add(place.buffer, place.offset, place.shape, place.strides, place.dtype); }

  std::string bytes_;
};

size_t hash_of(const Buffer& buffer) {
  Hasher hasher;
  hasher.add(buffer.kind, buffer.device, buffer.is_foreign() ? buffer.counted_writes : buffer.bytes);
  if (buffer.kind == Buffer::lasting) hasher.add(buffer.storage.get(), buffer.origin);
  if (buffer.kind == Buffer::constant)
    hasher.add(std::hash<std::string_view>{}({static_cast<char*>(buffer.storage->data), size_t(buffer.bytes)}));
  return hasher.take();
}

}  // namespace

Looks looks_of(const Tensor& x) {
  const History& history = x.history();
  const Entry* entry = entry_of(x).get();
  return {x.shape(),
          x.strides(),
          x.dtype(),
          x.device(),
          history.is_trainable_leaf,
          entry != nullptr,
          entry && is_spent(entry),
          std::ranges::any_of(history.leaf_hooks, [](const auto& hook) { return !hook->is_removed; }),
          history.is_unlinked_view,
          x.impl()->counts_writes,
          x.storage().read_only};
}

const std::shared_ptr<Storage>& placeholder() {
  static const auto& storage =
      *new auto(std::make_shared<Storage>(nullptr, 0, Device::cpu, std::make_shared<char>(), false));
  return storage;
}

std::vector<void**> addresses_in(kernels::Launch& launch) {
  struct Finder : kernels::OperandVisitor {
    void visit(Tensor& x, Access) override { found.push_back(&x.storage().data); }
    void visit(kernels::Address& x, Access) override { found.push_back(&x.data); }
    std::vector<void**> found;
  } finder;
  launch.operands(finder);
  return finder.found;
}

std::string name_of(const Step& step) {
  return step.launch ? name_of(*step.launch) : step.call ? step.call->name : "assign .grad";
}

std::vector<size_t> fingerprints_of(const Trace& trace) {
  std::vector<size_t> buffers, hashes;
  for (const Buffer& buffer : trace.buffers) buffers.push_back(hash_of(buffer));
  Hasher hasher;
  for (const Step& step : trace.steps) {
    hasher.add(step.settings);
    for (const Use& use : step.uses) hasher.add(use.buffer, buffers[use.buffer], use.offset, use.access);
    for (const DrawUse& draw : step.draws) hasher.add(draw.stream, draw.offset);
    if (step.call) hasher.add(step.call->name, step.call->owner, step.grad_mode);
    for (const Place& place : step.arguments) hasher.add(place);
    for (const Assignment& assignment : step.assignments) {
      hasher.add(assignment.subject, assignment.is_trainable, assignment.changes_grad);
      if (assignment.grad) hasher.add(*assignment.grad);
    }
    hashes.push_back(hasher.take());
  }
  for (const Subject& subject : trace.subjects) hasher.add(subject.tensor.impl().get());
  for (const Stream& stream : trace.streams) hasher.add(stream.next.get(), stream.advance);
  for (const Output& output : trace.outputs)
    hasher.add(output.kind, output.index, output.place, output.is_trainable, output.is_spent);
  hashes.push_back(hasher.take());
  return hashes;
}

}  // namespace mg::replay
