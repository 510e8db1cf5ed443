// Joins elementwise kernels into Chains.
//
// A kernel can be a link if it fills a contiguous run of memory. Element i of that run is then "position i", and links
// that touch a written buffer only position by position may take turns on blocks. A group of links runs where its last
// one did. It stays open until some other step needs a buffer that the group writes, or writes one that it reads.
#include <map>

#include "kernels/chain.h"
#include "kernels/walk.h"
#include "replay/passes.h"

namespace mg::replay {
namespace {

using kernels::Chain;

constexpr size_t most_links = 32;

// An operand, in the order in which its kernel's result is laid out.
struct Operand {
  Chain::Array array;
  Use use{-1};  // a number has no buffer

  bool is_flat() const { return array.shape.size() == 1 && (array.elements.strides[0] == 1 || array.shape[0] == 1); }
  bool reads_like(const Operand& other) const {
    return use.buffer >= 0 && use.buffer == other.use.buffer && use.offset == other.use.offset &&
           array.elements.dtype == other.array.elements.dtype && array.shape == other.array.shape &&
           array.elements.strides == other.array.elements.strides;
  }
};

struct Link {
  size_t step;
  int op;
  DType dtype;
  std::vector<Operand> operands;  // the result is last

  int64_t count() const { return operands.back().array.shape[0]; }
};

Operand operand_of(const kernels::Strided& original, const kernels::Walk& walk, int position) {
  Operand operand{{original}};
  Shape &shape = operand.array.shape, &strides = operand.array.elements.strides = {};
  for (int d = 0; d < walk.shape.size(); ++d) {
    const int64_t stride = walk.operands[position].strides[d];
    if (d > 0 && strides.back() == stride * walk.shape[d])
      shape.back() *= walk.shape[d], strides.back() = stride;
    else
      shape.push_back(walk.shape[d]), strides.push_back(stride);
  }
  return operand;
}

std::optional<Link> link_for(const Step& step, size_t index) {
  const auto* map = kernel_of<kernels::Map>(step);
  const auto* copy = kernel_of<kernels::Copy>(step);
  if ((!map && !copy) || !kernels::has_kernel<Chain>(step.launch->device)) return {};
  const kernels::Strided& out = map ? map->out : copy->out;
  const std::span<const kernels::Strided> inputs = map ? map->inputs() : std::span(&copy->in, 1);
  const kernels::Walk walk(map ? map->shape : copy->shape, out, inputs);

  Link link{index, map ? map->op : Chain::copy_op, map ? map->dtype : out.dtype};
  for (size_t i = 0; i < inputs.size(); ++i) link.operands.push_back(operand_of(inputs[i], walk, int(i) + 1));
  link.operands.push_back(operand_of(out, walk, 0));
  const Use* use = step.uses.data();
  for (Operand& operand : link.operands)
    if (operand.array.elements.storage) operand.use = *use++;

  const Operand& result = link.operands.back();
  const auto is_tangled = [&](const Operand& x) { return x.use.buffer == result.use.buffer && !x.reads_like(result); };
  const bool transposes = copy && link.operands[0].array.elements.strides.back() >= 16;  // Copy has tiles for that
  if (walk.element_count == 0 || !result.is_flat() || transposes || std::ranges::any_of(link.operands, is_tangled))
    return {};
  return link;
}

// Turns a group into a kernel. A temporary that no other step uses becomes a slot.
class ChainBuilder {
 public:
  ChainBuilder(const Trace& trace, const std::vector<int>& use_counts, const std::vector<Link>& links) {
    for (const Link& link : links)
      for (const Operand& operand : link.operands) ++uses_left_[operand.use.buffer];
    for (const Link& link : links)
      if (const int buffer = link.operands.back().use.buffer;
          trace.buffers[buffer].kind == Buffer::temporary && uses_left_[buffer] == use_counts[buffer])
        slots_[buffer] = -1;

    chain_.count = links[0].count();
    for (const Link& link : links) {
      Chain::Link& made = chain_.links.emplace_back(Chain::Link{link.op, link.dtype});
      for (const Operand& operand : link.operands) made.inputs.push_back(value_of(operand));
      made.out = made.inputs.back();
      made.inputs.pop_back();
      for (const Operand& operand : link.operands)
        if (--uses_left_[operand.use.buffer] == 0 && slots_.contains(operand.use.buffer))
          free_slots_.push_back(slots_[operand.use.buffer]);
    }
  }

  void replace(Step& step) {
    step.uses.clear();
    for (const Operand& operand : arrays_) {
      chain_.arrays.push_back(operand.array);
      chain_.arrays.back().access = operand.use.buffer < 0 ? Access::read : operand.use.access;
      if (operand.use.buffer >= 0) step.uses.push_back(operand.use);
    }
    step.launch = std::make_unique<kernels::LaunchOf<Chain>>(step.launch->device, chain_);
  }

 private:
  Chain::Value value_of(const Operand& operand) {
    const DType dtype = operand.array.elements.dtype;
    if (const auto slot = slots_.find(operand.use.buffer); slot != slots_.end()) {
      if (free_slots_.empty() && slot->second < 0) free_slots_.push_back(chain_.slot_count++);
      if (slot->second < 0) slot->second = free_slots_.back(), free_slots_.pop_back();
      return {false, slot->second, dtype};
    }
    auto same = std::ranges::find_if(arrays_, [&](const Operand& other) { return other.reads_like(operand); });
    if (same == arrays_.end())
      same = arrays_.insert(same, operand);
    else if (operand.use.writes() && !same->use.writes())
      same->use.access = Access::update;
    return {true, int(same - arrays_.begin()), dtype};
  }

  Chain chain_;
  std::vector<Operand> arrays_;
  std::map<int, int> uses_left_, slots_;  // by buffer
  std::vector<int> free_slots_;
};

class Grouper {
 public:
  explicit Grouper(const Trace& trace)
      : trace_(trace), last_use_(trace.buffers.size()), writer_(trace.buffers.size(), -1), readers_(writer_.size()) {
    for (size_t i = 0; i < trace.steps.size(); ++i)
      for (const Use& use : trace.steps[i].uses) last_use_[use.buffer] = i;
    for (size_t i = 0; i < trace.steps.size(); ++i) {
      const Step& step = trace.steps[i];
      if (step.may_raise || !step.launch) first_open_ = int(groups.size());
      std::vector<int> met = groups_met_by(step);
      std::optional<Link> link = link_for(step, i);
      std::vector<Link> joined;
      for (int group : met) {
        is_open_[group] = false;
        if (groups[group].back().step < last_other_step_ && holds_much(groups[group])) continue;
        if (!link || joined.size() + groups[group].size() >= most_links || !may_follow(groups[group], *link)) continue;
        std::ranges::move(groups[group], std::back_inserter(joined));
        groups[group].clear();
      }
      if (!link) last_other_step_ = i;
      if (link) joined.push_back(std::move(*link)), open(std::move(joined));
    }
  }

  std::vector<std::vector<Link>> groups;  // some are empty

 private:
  // The open groups that must not run after this step.
  std::vector<int> groups_met_by(const Step& step) {
    std::vector<int> met;
    for (const Use& use : step.uses) {
      met.push_back(writer_[use.buffer]);
      if (use.writes()) std::ranges::copy(std::exchange(readers_[use.buffer], {}), std::back_inserter(met));
    }
    std::erase_if(met, [&](int group) { return group < first_open_ || !is_open_[group]; });
    std::ranges::sort(met);
    met.erase(std::unique(met.begin(), met.end()), met.end());
    return met;
  }

  // Whether waiting for a later link would keep many inputs alive, as a sum of gradients over time steps would.
  bool holds_much(const std::vector<Link>& group) const {
    constexpr int64_t little = 64 << 10;  // bytes
    std::map<int, int64_t> dying;
    for (auto link = group.rbegin(); link != group.rend(); ++link) {
      dying.erase(link->operands.back().use.buffer);
      for (const Operand& operand : link->operands)
        if (const int index = operand.use.buffer; index >= 0 && !operand.use.writes() &&
                                                  last_use_[index] == link->step &&
                                                  trace_.buffers[index].kind == Buffer::temporary)
          dying[index] = trace_.buffers[index].bytes;
    }
    int64_t total = 0, largest = 0;
    for (const auto& [index, bytes] : dying) total += bytes, largest = std::max(largest, bytes);
    return total - largest > little;
  }

  static bool may_follow(const std::vector<Link>& group, const Link& link) {
    for (const Link& earlier : group)
      for (const Operand& a : earlier.operands)
        for (const Operand& b : link.operands)
          if (a.use.buffer >= 0 && a.use.buffer == b.use.buffer && (a.use.writes() || b.use.writes()) &&
              !a.reads_like(b))
            return false;
    return group[0].count() == link.count();
  }

  void open(std::vector<Link> links) {
    const int group = int(groups.size());
    for (const Link& link : links)
      for (const Operand& operand : link.operands)
        if (const Use& use = operand.use; use.buffer >= 0)
          use.writes() ? void(writer_[use.buffer] = group) : readers_[use.buffer].push_back(group);
    groups.push_back(std::move(links));
    is_open_.push_back(true);
  }

  const Trace& trace_;
  size_t last_other_step_ = 0;    // that is no link
  std::vector<size_t> last_use_;  // by buffer, like the next two
  std::vector<int> writer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_open_;
  int first_open_ = 0;
};

}  // namespace

void fuse_elementwise_kernels(Trace& trace) {
  std::vector<int> use_counts(trace.buffers.size());
  for (const Step& step : trace.steps)
    for (const Use& use : step.uses) ++use_counts[use.buffer];

  const Grouper grouper(trace);
  for (const std::vector<Link>& links : grouper.groups) {
    if (links.empty()) continue;
    ChainBuilder(trace, use_counts, links).replace(trace.steps[links.back().step]);
    for (size_t i = 0; i + 1 < links.size(); ++i) trace.steps[links[i].step].note = "fused";
  }
  std::vector<Step> fused;
  move_noted_steps(trace, fused);
}

}  // namespace mg::replay
