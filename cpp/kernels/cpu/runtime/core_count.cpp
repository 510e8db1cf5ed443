#include <sched.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "kernels/cpu/runtime/core_count.h"
#include "kernels/cpu/runtime/thread_pool.h"

namespace mg::cpu {
namespace {

int allowed_cores() {
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
#endif
  return int(std::thread::hardware_concurrency());
}

// One cgroup's share of the processor, in cores. Without a limit, cgroups write "max" (version 2) or -1 (version 1).
double quota_of(const std::string& folder) {
  double quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::ceil(quota / period) : INFINITY;
}

}  // namespace

// Each line of the list is "number:controllers:path". The quotas of a cgroup's ancestors hold too.
double quota_in_cores(const std::string& root) {
  double least = INFINITY;
  std::ifstream list(root + "/proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(std::getline(std::getline(list, number, ':'), controllers, ':'), path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (path += '/'; path.find('/') != std::string::npos;)
      least = std::min(least, quota_of(mount + path.erase(path.rfind('/'))));
  }
  return least;
}

int default_thread_count() {
  if (const char* asked = std::getenv("OMP_NUM_THREADS"); asked && std::atoi(asked) > 0) return std::atoi(asked);
  return int(std::max(1.0, std::min<double>(allowed_cores(), quota_in_cores(""))));
}

}  // namespace mg::cpu
