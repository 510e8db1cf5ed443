#include "kernels/cpu/runtime/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/cpu/runtime/chunk_times.h"

namespace mg::cpu {
namespace {

constexpr int max_threads = 256;

// Long enough to bridge the Python code between two kernels; waking a sleeper costs tens of microseconds.
constexpr std::chrono::microseconds spin_time{300}, yield_time{20};

thread_local bool is_inside_job = false;
thread_local int lock_keepers = 0;

// Lowers a flag at the end of a scope, however it ends.
template <class Flag>
struct Lowering {
  Flag& flag;
  ~Lowering() { flag = false; }
};

struct Job {
  int64_t count;
  void (*body)(const void*, int64_t);
  const void* context;
};

// Spins until `done()`, or gives up after `spin_time`. If the core is wanted, it is better lost here than in a chunk.
bool spin_until(const auto& done) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int i = 0; i < 64; ++i) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > spin_time) return false;
    if (waited > yield_time) std::this_thread::yield();
  }
}

// One thread's share of the chunks. Its owner takes from the front and other threads from the back.
class alignas(128) Share {
 public:
  void assign(uint64_t begin, uint64_t end) { bounds_.store(begin << 32 | end, std::memory_order_release); }

  // A chunk, or -1 if none is left.
  int64_t claim(bool from_front) {
    uint64_t bounds = bounds_.load(std::memory_order_relaxed);
    while (true) {
      const uint32_t begin = bounds >> 32, end = bounds;
      if (begin == end) return -1;
      if (bounds_.compare_exchange_weak(bounds, from_front ? bounds + (uint64_t{1} << 32) : bounds - 1))
        return from_front ? begin : end - 1;
    }
  }

 private:
  std::atomic<uint64_t> bounds_ = 0;
};

// A job waits for its chunks, not for the workers, so one that wakes late delays nothing.
class Pool {
 public:
  explicit Pool(int threads) : shares_(threads) {
    try {
      for (int self = 1; self < threads; ++self) workers_.emplace_back([this, self] { serve(self); });
    } catch (const std::system_error&) {
      // The threads that did start take over the other shares.
    }
  }

  ~Pool() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  int size() const { return int(shares_.size()); }

  void run(const Job& job) {
    job_ = job;
    unfinished_.store(job.count, std::memory_order_relaxed);
    for (int t = 0; t < size(); ++t)
      shares_[t].assign(ceil_div(job.count * t, size()), ceil_div(job.count * (t + 1), size()));
    announce();
    work(0);
    const auto finished = [&] { return unfinished_.load() == 0; };
    if (!spin_until(finished)) sleep_until(finished);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  void serve(int self) {
    is_inside_job = true;
    for (uint64_t seen = 0; !stopping_;) {
      const auto has_news = [&] { return announcements_.load() != seen; };
      if (!spin_until(has_news)) sleep_until(has_news);
      seen = announcements_.load();
      work(self);
    }
  }

  // `job_` is read only after a successful claim, and the job cannot end before that chunk is reported.
  void work(int self) {
    int64_t done = 0;
    for (int step = 0; step < size(); ++step) {
      Share& share = shares_[(self + step) % size()];
      for (int64_t chunk; (chunk = share.claim(step == 0)) >= 0; ++done) {
        try {
          job_.body(job_.context, chunk);
        } catch (...) {
          const std::lock_guard lock(mutex_);
          error_ = std::current_exception();
        }
      }
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done && self != 0) wake_sleepers();
  }

  void announce() {
    ++announcements_;
    wake_sleepers();
  }

  void sleep_until(const auto& done) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wakeup_.wait(lock, done);
    --sleepers_;
  }

  void wake_sleepers() {
    if (sleepers_.load() == 0) return;
    {
      const std::lock_guard wait_for_sleepers_to_lie_down(mutex_);
    }
    wakeup_.notify_all();
  }

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  alignas(128) Job job_{};
  std::atomic<uint64_t> announcements_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<int64_t> unfinished_ = 0;
  alignas(128) std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::exception_ptr error_;
};

std::atomic<int> wanted_threads = 1;
std::atomic<bool> pool_is_taken = false;
Pool* pool = nullptr;  // never destroyed at exit, when a daemon thread may still be using it

// A forked child has none of its parent's threads, so it abandons their pool.
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { pool = nullptr, pool_is_taken = false; });

void run_alone(const Job& job) {
  for (int64_t chunk = 0; chunk < job.count; ++chunk) job.body(job.context, chunk);
}

void run_timed(const Job& job) {
  std::vector<double>& seconds = chunk_times->emplace_back(job.count);
  for (int64_t chunk = 0; chunk < job.count; ++chunk) {
    const auto start = std::chrono::steady_clock::now();
    job.body(job.context, chunk);
    seconds[chunk] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
}

void run_shared(void* context) {
  const Job& job = *static_cast<Job*>(context);
  const int threads = wanted_threads;
  if (threads == 1 || job.count > UINT32_MAX || pool_is_taken.exchange(true)) return run_alone(job);
  const Lowering<std::atomic<bool>> release{pool_is_taken};
  if (pool && pool->size() != threads) delete std::exchange(pool, nullptr);
  if (!pool) pool = new Pool(threads);
  pool->run(job);
}

}  // namespace

int thread_count() { return wanted_threads; }

void set_thread_count(int64_t count) {
  check(count >= 1, "set_num_threads expects a positive integer, but got ", count);
  wanted_threads = int(std::min<int64_t>(count, max_threads));
}

KeepLock::KeepLock() { ++lock_keepers; }
KeepLock::~KeepLock() { --lock_keepers; }

void run_chunks(int64_t count, void (*body)(const void*, int64_t), const void* context) {
  Job job{count, body, context};
  if (count == 0 || is_inside_job) return run_alone(job);
  is_inside_job = true;
  const Lowering<bool> leave{is_inside_job};
  if (chunk_times) [[unlikely]]
    return run_timed(job);
  const bool unlocks = run_unlocked && lock_keepers == 0;
  unlocks ? run_unlocked(run_shared, &job) : run_shared(&job);
}

}  // namespace mg::cpu
