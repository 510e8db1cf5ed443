#include "tensor/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "tensor/cuda_runtime.h"

namespace mg {
namespace {

constexpr int64_t alignment = 64, mebibyte = 1 << 20, largest_block = int64_t{1} << 46;
constexpr int64_t cache_limit = 1024 * mebibyte;

// Sizes are rounded up to one of eight steps per power of two, so a block wastes at most an eighth.
constexpr int steps = 8, class_count = 48 * steps;

int size_class(int64_t bytes) {
  const uint64_t units = (std::max<int64_t>(bytes, 1) - 1) / alignment;
  const int shift = std::max(int(std::bit_width(units / steps)) - 1, 0);
  return shift * steps + int(units >> shift);
}

int64_t class_bytes(int size_class) {
  const int shift = std::max(size_class / steps - 1, 0);
  return (int64_t(size_class - shift * steps + 1) << shift) * alignment;
}

// A large block is a mapping of its own. In malloc's heap, one small neighbour could keep it from ever going back.
constexpr int64_t huge_page = 2 * mebibyte;
bool is_mapped(int64_t bytes) { return caches_memory && bytes >= huge_page; }

// `bytes` is a size class's, and so a whole number of pages.
void* map_aligned(int64_t bytes) {
  void* const mapping = mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const int64_t before = -reinterpret_cast<uintptr_t>(mapping) % huge_page;
  char* const block = static_cast<char*>(mapping) + before;
  if (before > 0) munmap(mapping, before);
  munmap(block + bytes, huge_page - before);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void* system_allocate(int64_t bytes, Device device) {
  if (device == Device::cuda) return usable_cuda().allocate(bytes);
  if (is_mapped(bytes)) return map_aligned(bytes);
  void* block = nullptr;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
}

void system_free(void* block, int64_t bytes, Device device) {
  if (device == Device::cuda) return cuda_runtime->release(block);
  is_mapped(bytes) ? void(munmap(block, bytes)) : std::free(block);
}

// Hardly ever contended, and so kept cheap: a mutex would be a fortieth of a tiny net's step.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

class Cache {
 public:
  explicit Cache(Device device) : device_(device) {}

  void* take(int size_class) {
    const int64_t bytes = class_bytes(size_class);
    const std::lock_guard lock(mutex);
    void* block = pop(size_class);
    if (!block) {
      // Changing shapes leave blocks that nobody asks for again. Hold little more than the program has ever needed.
      const int64_t needed = std::max(peak_, live_ + bytes);
      shrink_to(needed + needed / 2 + 32 * mebibyte - live_ - bytes);
      block = system_allocate(bytes, device_);
    }
    if (!block) {
      shrink_to(0);
      block = system_allocate(bytes, device_);
    }
    if (block) peak_ = std::max(peak_, live_ += bytes);
    return block;
  }

  void give_back(void* block, int size_class) {
    const int64_t bytes = class_bytes(size_class);
    const std::lock_guard lock(mutex);
    live_ -= bytes;
    if (device_ == Device::cpu && cached_ + bytes > cache_limit) return system_free(block, bytes, device_);
    try {
      free_[size_class].push_back(block);
      if (is_ordered()) std::ranges::push_heap(free_[size_class]);
      cached_ += bytes;
    } catch (const std::bad_alloc&) {
      system_free(block, bytes, device_);
    }
  }

  MemoryUse use() {
    const std::lock_guard lock(mutex);
    return {live_, peak_};
  }

  void clear() {
    const std::lock_guard lock(mutex);
    shrink_to(0);
  }

  SpinLock mutex;

 private:
  // A GPU hands its blocks out in the order of their addresses, so a loop gets the same ones and its graphs stay valid.
  bool is_ordered() const { return device_ == Device::cuda; }

  void* pop(int size_class) {
    std::vector<void*>& blocks = free_[size_class];
    if (blocks.empty()) return nullptr;
    if (is_ordered()) std::ranges::pop_heap(blocks);
    void* block = blocks.back();
    blocks.pop_back();
    cached_ -= class_bytes(size_class);
    return block;
  }

  void shrink_to(int64_t bytes) {
    for (int size_class = class_count - 1; size_class >= 0 && cached_ > bytes; --size_class)
      while (cached_ > bytes && !free_[size_class].empty())
        system_free(pop(size_class), class_bytes(size_class), device_);
  }

  const Device device_;
  std::vector<void*> free_[class_count];
  int64_t live_ = 0, peak_ = 0, cached_ = 0;
};

// Never destroyed: tensors may outlive this library's other globals.
Cache* const caches = new Cache[2]{Cache(Device::cpu), Cache(Device::cuda)};

// compute-sanitizer sees a misused block only if that came straight from the driver.
const bool caches_on_cuda = !std::getenv("MINIGRAD_NO_CUDA_CACHE");
bool is_cached(Device device) { return caches_memory && (device == Device::cpu || caches_on_cuda); }

// A fork must not copy the lock while another thread holds it.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { caches[0].mutex.lock(); }, [] { caches[0].mutex.unlock(); }, [] { caches[0].mutex.unlock(); });

}  // namespace

void* allocate(int64_t bytes, Device device) {
  if (device == Device::cuda && cuda_block_lender) return cuda_block_lender->lend(bytes);
  void* block = nullptr;
  if (bytes <= largest_block)
    block = is_cached(device) ? caches[int(device)].take(size_class(bytes)) : system_allocate(bytes + !bytes, device);
  check<OutOfMemoryError>(block, "out of memory: cannot allocate ", bytes, " bytes on ", device);
  return block;
}

void deallocate(void* block, int64_t bytes, Device device) noexcept {
  if (device == Device::cuda && cuda_block_lender) return;
  is_cached(device) ? caches[int(device)].give_back(block, size_class(bytes)) : system_free(block, bytes, device);
}

MemoryUse memory_use(Device device) { return caches[int(device)].use(); }
void empty_cache(Device device) { caches[int(device)].clear(); }

}  // namespace mg
