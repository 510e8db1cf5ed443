// Moves a ReLU from before max pooling to after it, where it has a fraction of the elements, and its rule with it:
//
//   y = relu(x), p = pool(y) ... gy = unpool(g), gx = relu_backward(gy, y)
//   p = pool(x), p = relu(p) ... h = relu_backward(g, p), gx = unpool(h)
//
// A window with a positive element keeps its winner. Any other gives 0 and gets no gradient, whichever element wins.
#include "kernels/convolution.h"
#include "kernels/elementwise.h"
#include "kernels/normalization.h"
#include "kernels/pooling.h"
#include "ops/elementwise.h"
#include "replay/passes.h"

namespace mg::replay {
namespace {

using kernels::Map;

// The kernel of a step that applies `op` to whole buffers of floats.
Map* whole_map(const Trace& trace, const Step& step, int op) {
  Map* map = kernel_of<Map>(step);
  if (!map || map->op != op || map->shape.size() != 1 || int(step.uses.size()) != map->input_count + 1) return nullptr;
  const auto is_plain = [&](const kernels::Strided& x) { return x.dtype == map->dtype && x.strides[0] == 1; };
  const auto is_whole = [&](const Use& use) {
    const Buffer& buffer = trace.buffers[use.buffer];
    return buffer.kind == Buffer::temporary && buffer.bytes == map->shape[0] * item_size(map->dtype);
  };
  const bool fits =
      is_plain(map->out) && std::ranges::all_of(map->inputs(), is_plain) && std::ranges::all_of(step.uses, is_whole);
  return fits ? map : nullptr;
}

class Rewriter {
 public:
  explicit Rewriter(Trace& trace) : trace_(trace), users_(trace.buffers.size()) {
    for (size_t i = 0; i < trace.steps.size(); ++i)
      for (const Use& use : trace.steps[i].uses)
        if (auto& users = users_[use.buffer]; users.empty() || users.back() != i) users.push_back(i);
  }

  // The ReLU and the pooling must be neighbours, and so must their rules.
  void try_at(size_t i) {
    Step &relu = trace_.steps[i], &pool = trace_.steps[i + 1];
    Map* const map = whole_map(trace_, relu, ElementwiseOp::Relu);
    const auto* const pooling = kernel_of<kernels::MaxPool>(pool);
    if (!map || !pooling || pooling->shape.rows.dilation != 1 || pooling->shape.columns.dilation != 1) return;
    const int x = relu.uses[0].buffer, y = relu.uses[1].buffer, p = pool.uses[1].buffer;
    if (pool.uses[0].buffer != y || pooling->input.numel() != map->shape[0] || pooling->input.dtype() != map->dtype)
      return;
    // These never give -0, whose sign `relu` keeps.
    const Step& maker = trace_.steps[users_[x][0]];
    if (users_[x].size() < 2 || users_[x][1] != i) return;
    if (!kernel_of<kernels::Convolve>(maker) && !kernel_of<kernels::ChannelNorm>(maker)) return;

    const size_t j = users_[y].back();
    const bool has_rule = j != i + 1;
    std::vector<size_t> expected{i, i + 1};
    if (x == y) expected.insert(expected.begin(), users_[x][0]);
    if (has_rule) expected.push_back(j);
    if (users_[y] != expected ||
        (has_rule ? !has_matching_rule(i, j) : pool.uses.size() > 2 && users_[pool.uses[2].buffer].size() > 1))
      return;

    const int64_t count = pooling->output.numel();
    const Use pooled{p, pool.uses[1].offset, Access::read};
    pool.uses[0].buffer = x;
    map->shape = {count};
    relu.uses = {pooled, {p, pooled.offset, Access::write}};
    if (has_rule) move_rule(j, count, pooled);
    std::swap(relu, pool);
  }

 private:
  bool has_matching_rule(size_t i, size_t j) const {
    const Step &pool = trace_.steps[i + 1], &unpool = trace_.steps[j - 1], &rule = trace_.steps[j];
    const auto* const gradient = kernel_of<kernels::MaxPoolGradient>(unpool);
    const auto* const map = whole_map(trace_, rule, ElementwiseOp::ReluBackward);
    if (!gradient || !map || pool.uses.size() < 3 || gradient->grad_input.dtype() != map->dtype) return false;
    const int positions = pool.uses[2].buffer, gy = unpool.uses[2].buffer;
    const bool is_in_place = rule.uses[2].buffer == gy;
    const auto writes_p = [&](size_t user) {
      return user != i + 1 && std::ranges::any_of(trace_.steps[user].uses, [&](const Use& use) {
               return use.buffer == pool.uses[1].buffer && use.writes();
             });
    };
    return unpool.uses[1].buffer == positions && users_[positions].size() == 2 && rule.uses[0].buffer == gy &&
           rule.uses[1].buffer == pool.uses[0].buffer && gradient->grad_input.numel() == map->shape[0] &&
           (is_in_place || users_[gy].size() == 2) && std::ranges::none_of(users_[pool.uses[1].buffer], writes_p);
  }

  void move_rule(size_t j, int64_t count, const Use& pooled) {
    Step &unpool = trace_.steps[j - 1], &rule = trace_.steps[j];
    Map& map = *kernel_of<Map>(rule);
    const int h = int(trace_.buffers.size()), gx = rule.uses[2].buffer;
    trace_.buffers.push_back({Buffer::temporary, count * item_size(map.dtype), rule.launch->device});
    users_.push_back({j - 1, j});
    map.shape = {count};
    rule.uses = {unpool.uses[0], pooled, {h, 0, Access::write}};
    unpool.uses[0] = {h, 0, Access::read}, unpool.uses[2].buffer = gx;
    std::swap(unpool, rule);
  }

  Trace& trace_;
  std::vector<std::vector<size_t>> users_;  // the steps that use each buffer
};

}  // namespace

void pool_before_relu(Trace& trace) {
  Rewriter rewriter(trace);
  for (size_t i = 0; i + 1 < trace.steps.size(); ++i) rewriter.try_at(i);
}

}  // namespace mg::replay
