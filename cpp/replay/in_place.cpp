// Lets a chain write a result over an input that nothing needs any more, whose lines are in the cache already.
#include <numeric>

#include "kernels/chain.h"
#include "replay/passes.h"

namespace mg::replay {
namespace {

using kernels::Chain;

struct Role {
  const Chain::Array* array;
  Use* use;
  int last_read = -1, first_write = -1;  // links; a copy reads half a link later, since it cannot work in place
};

std::vector<Role> roles_in(const Chain& chain, Step& step) {
  std::vector<Role> roles;
  Use* use = step.uses.data();
  for (const Chain::Array& array : chain.arrays) roles.push_back({&array, array.elements.storage ? use++ : nullptr});
  for (int i = 0; i < int(chain.links.size()); ++i) {
    const Chain::Link& link = chain.links[i];
    for (const Chain::Value& input : link.inputs)
      if (input.is_array) roles[input.index].last_read = 2 * i + (link.op == Chain::copy_op);
    if (link.out.is_array && roles[link.out.index].first_write < 0) roles[link.out.index].first_write = 2 * i;
  }
  return roles;
}

}  // namespace

void write_in_place(Trace& trace) {
  std::vector<int> total(trace.buffers.size()), so_far(total.size()), stands_for(total.size());
  std::iota(stands_for.begin(), stands_for.end(), 0);
  for (const Step& step : trace.steps)
    for (const Use& use : step.uses) ++total[use.buffer];

  for (Step& step : trace.steps) {
    for (Use& use : step.uses) use.buffer = stands_for[use.buffer];
    const Chain* chain = kernel_of<Chain>(step);
    const std::vector<Role> roles = chain ? roles_in(*chain, step) : std::vector<Role>();
    const auto is_whole = [&](const Role& role) {
      if (!role.use || role.array->shape.size() != 1 || role.array->elements.strides[0] != 1) return false;
      const Buffer& buffer = trace.buffers[role.use->buffer];
      return buffer.kind == Buffer::temporary && buffer.bytes == chain->count * item_size(role.array->elements.dtype);
    };
    for (const Role& out : roles) {
      if (!is_whole(out) || out.use->access != Access::write || so_far[out.use->buffer] > 0) continue;
      const auto in = std::ranges::find_if(roles, [&](const Role& in) {
        return is_whole(in) && in.first_write < 0 && in.last_read <= out.first_write &&
               in.array->elements.dtype == out.array->elements.dtype &&
               so_far[in.use->buffer] + 1 == total[in.use->buffer];
      });
      if (in == roles.end()) continue;
      total[in->use->buffer] += total[out.use->buffer];
      out.use->buffer = stands_for[out.use->buffer] = in->use->buffer;
    }
    for (const Use& use : step.uses) ++so_far[use.buffer];
  }
}

}  // namespace mg::replay
