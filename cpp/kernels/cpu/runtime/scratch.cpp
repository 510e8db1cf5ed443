#include "kernels/cpu/runtime/scratch.h"

#include <vector>

#include "tensor/allocator.h"

namespace mg::cpu {
namespace {

constexpr int64_t largest_kept_block = caches_memory ? 4 << 20 : -1;

struct Block {
  void* data = nullptr;
  int64_t bytes = -1;

  void release() {
    if (data) deallocate(data, bytes, Device::cpu);
    *this = {};
  }
};

// One block for each depth of nesting.
struct Stack {
  std::vector<Block> blocks;
  size_t depth = 0;

  ~Stack() {
    for (Block& block : blocks) block.release();
  }
};

// Finding a thread's variable is a call, which the compiler would repeat at each use.
[[gnu::noinline]] Stack& own_stack() {
  thread_local Stack stack;
  return stack;
}

}  // namespace

void* push_scratch(int64_t bytes) {
  Stack& stack = own_stack();
  if (stack.depth == stack.blocks.size()) stack.blocks.emplace_back();
  Block& block = stack.blocks[stack.depth];
  if (block.bytes < bytes) {
    block.release();
    block = {allocate(bytes, Device::cpu), bytes};
  }
  ++stack.depth;
  return block.data;
}

void pop_scratch() noexcept {
  Stack& stack = own_stack();
  Block& block = stack.blocks[--stack.depth];
  if (block.bytes > largest_kept_block) block.release();
}

}  // namespace mg::cpu
