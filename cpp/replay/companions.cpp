// Hands a chain to the kernel beside it, as an epilogue to what that writes or a prologue to what it reads.
#include "kernels/chain.h"
#include "kernels/cpu/runtime/piece_work.h"
#include "kernels/normalization.h"
#include "kernels/products.h"
#include "replay/passes.h"

namespace mg::replay {
namespace {

using kernels::Chain;

// The operand on whose pieces a kernel may do the work of a chain that comes after it, or before it.
const Tensor* piecewise_operand(const Step& step, bool chain_is_first) {
  if (const auto* norm = kernel_of<kernels::ChannelNormBackward>(step))
    return chain_is_first && norm->groups.plane >= cpu::PieceWork::shortest ? &norm->tensors.grad : nullptr;
  if (chain_is_first) return nullptr;
  if (const auto* norm = kernel_of<kernels::ChannelNorm>(step)) return &norm->tensors.out;
  if (const auto* product = kernel_of<kernels::MatrixProduct>(step)) return &product->out;
  return nullptr;
}

bool try_to_join(Step& chained, Step& other, bool chain_is_first) {
  Chain* const chain = kernel_of<Chain>(chained);
  const Tensor* const operand = chain && !chain->companion ? piecewise_operand(other, chain_is_first) : nullptr;
  if (!operand || operand->numel() != chain->count || other.launch->device != Device::cpu) return false;
  const std::vector<void**> addresses = addresses_in(*other.launch);
  const Use shared = other.uses[std::ranges::find(addresses, &operand->storage().data) - addresses.begin()];

  // Whatever one of the two writes, the other may touch only as that operand, position by position.
  int shared_array = -1;
  const Use* use = chained.uses.data();
  for (const Chain::Array& array : chain->arrays) {
    if (!array.elements.storage) continue;
    const Use& mine = *use++;
    const bool is_shared = mine.buffer == shared.buffer && mine.offset == shared.offset && array.shape.size() == 1 &&
                           array.elements.strides[0] == 1 && array.elements.dtype == operand->dtype();
    if (is_shared) shared_array = int(&array - chain->arrays.data());
    for (const Use& theirs : other.uses)
      if (theirs.buffer == mine.buffer && (theirs.writes() || mine.writes()) &&
          !(is_shared && theirs.offset == mine.offset))
        return false;
  }
  if (shared_array < 0) return false;
  chain->companion = std::move(other.launch), chain->shared_array = shared_array, chain->is_prologue = chain_is_first;
  chained.uses.insert(chained.uses.end(), other.uses.begin(), other.uses.end());
  other.note = "joined";
  return true;
}

}  // namespace

void join_chains_to_neighbours(Trace& trace) {
  for (size_t i = 0; i + 1 < trace.steps.size(); ++i)
    if (!try_to_join(trace.steps[i + 1], trace.steps[i], false)) try_to_join(trace.steps[i], trace.steps[i + 1], true);
  std::vector<Step> joined;
  move_noted_steps(trace, joined);
}

}  // namespace mg::replay
