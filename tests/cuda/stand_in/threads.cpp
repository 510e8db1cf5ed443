// The stand-in's threads. Each is a fiber that runs until it finishes or has to wait for others at a barrier.
#undef _FORTIFY_SOURCE  // its checked longjmp refuses to change stacks

#include <cuda_runtime.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr unsigned warp_size = 32, most_threads = 1024, most_blocks = 0x7FFFFFFF;
constexpr size_t stack_bytes = 64 << 10;

struct Barrier {
  unsigned arrived = 0, round = 0;
};

struct Fiber {
  jmp_buf state;
  bool exists = false, is_finished = false;
  uint32_t offered[2];  // by the parity of the round, so that a fast thread cannot overwrite what a slow one will read
};

Fiber fibers[most_threads];
Barrier block_barrier, warp_barriers[most_threads / warp_size];
jmp_buf scheduler;
const std::function<void()>* kernel;
bool made_progress;

[[noreturn]] void stop(const char* reason) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", reason);
  std::abort();
}

[[gnu::noinline]] void yield() {
  if (!_setjmp(fibers[threadIdx.x].state)) _longjmp(scheduler, 1);
}

void live() {
  while (true) {
    (*kernel)();
    fibers[threadIdx.x].is_finished = made_progress = true;
    yield();
  }
}

[[gnu::noinline]] void resume(Fiber& fiber) {
  if (_setjmp(scheduler)) return;
  if (fiber.exists) _longjmp(fiber.state, 1);
  fiber.exists = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = std::malloc(stack_bytes);
  context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, live, 0);
  setcontext(&context);
}

void wait_at(Barrier& barrier, unsigned count) {
  made_progress = true;
  const unsigned round = barrier.round;
  if (++barrier.arrived == count) barrier = {0, round + 1};
  while (barrier.round == round) yield();
}

}  // namespace

void __syncthreads() { wait_at(block_barrier, blockDim.x); }

void __syncwarp() { wait_at(warp_barriers[threadIdx.x / warp_size], warp_size); }

uint32_t __shfl_xor_sync(unsigned mask, uint32_t value, int lane_mask) {
  if (mask != 0xFFFFFFFF) stop("only whole warps may shuffle");
  Barrier& barrier = warp_barriers[threadIdx.x / warp_size];
  const unsigned parity = barrier.round % 2;
  fibers[threadIdx.x].offered[parity] = value;
  wait_at(barrier, warp_size);
  return fibers[threadIdx.x ^ lane_mask].offered[parity];
}

// Blocks run from the last to the first, and threads in alternating orders, so that code which relies on an order
// fails.
static void run_grid(dim3 blocks, dim3 threads, const stand_in::Work& thread) {
  gridDim = blocks, blockDim = threads, kernel = &thread;
  for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) {
    for (unsigned i = 0; i < blockDim.x; ++i) fibers[i].is_finished = false;
    for (unsigned running = blockDim.x; running > 0;) {
      made_progress = false;
      for (unsigned i = 0; i < blockDim.x; ++i) {
        threadIdx.x = blockIdx.x % 2 ? i : blockDim.x - 1 - i;
        Fiber& fiber = fibers[threadIdx.x];
        if (!fiber.is_finished) resume(fiber), running -= fiber.is_finished;
      }
      if (!made_progress) stop("some threads wait at a barrier that others never reach");
    }
  }
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** arguments) {
  const dim3 blocks = config->gridDim, threads = config->blockDim;
  if (blocks.x < 1 || blocks.x > most_blocks || threads.x < 1 || threads.x > most_threads)
    return cudaErrorInvalidConfiguration;
  const stand_in::Work thread = stand_in::kernels.at(function)(function, arguments);
  return stand_in::submit(config->stream, [=] { run_grid(blocks, threads, thread); });
}
