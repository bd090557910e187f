#include "platform/cpu_features.h"

#include <hwy/targets.h>
#include <sched.h>

#include <algorithm>
#include <cctype>
#include <thread>

namespace lodrt {

const std::vector<SimdTarget>& SimdTargets() {
  static const std::vector<SimdTarget> targets = [] {
    std::vector<SimdTarget> found;
    for (const int64_t id : hwy::SupportedAndGeneratedTargets()) {
      std::string name = hwy::TargetName(id);
      std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
      if (id == HWY_AVX3) name = "avx512";
      if (id == HWY_SCALAR || id == HWY_EMU128) name = "portable";
      found.push_back({name, id});
    }
    return found;
  }();
  return targets;
}

int AvailableCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  // The call fails on a machine with more cores than a cpu_set_t holds.
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

}  // namespace lodrt
