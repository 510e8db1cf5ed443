#pragma once

#include <string>

namespace mg::cpu {

// The cores that this process's cgroup may use, or infinity. Tests give another `root` for /proc and /sys.
double quota_in_cores(const std::string& root);

}  // namespace mg::cpu
