#include "kernels/launch.h"

#include <cstdlib>

namespace mg::kernels {
namespace {

Target widest_target() {
#ifdef MG_WIDE_SETS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Target::baseline;
#ifdef MG_SKIPS_AVX512
  return Target::avx2;
#endif
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return has_avx512 ? Target::avx512 : Target::avx2;
#else
  return Target::baseline;
#endif
}

}  // namespace

std::string to_string(Target target) {
  constexpr const char* names[] = {"baseline", "avx2", "avx512"};
  return names[int(target)];
}

std::vector<std::string> supported_cpu_targets() {
  std::vector<std::string> names;
  for (int target = 0; target <= int(widest_target()); ++target) names.push_back(to_string(Target(target)));
  return names;
}

void choose_cpu_target() {
  cpu_target = widest_target();
  const char* forced = std::getenv("MINIGRAD_ISA");
  if (!forced || !*forced) return;
  const std::vector<std::string> names = supported_cpu_targets();
  const auto found = std::find(names.begin(), names.end(), forced);
  check<ValueError>(found != names.end(), "MINIGRAD_ISA is '", forced,
                    "', but it must be baseline, avx2 or avx512, and no wider than this processor's ", cpu_target);
  cpu_target = Target(found - names.begin());
}

}  // namespace mg::kernels
