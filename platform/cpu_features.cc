#include "platform/cpu_features.h"

#include <hwy/targets.h>
#include <sched.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>
#include <limits>
#include <thread>

namespace lodrt {
namespace {

// In cores. A group with no quota has "max" or -1 in its place.
double QuotaOf(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : std::numeric_limits<double>::infinity();
}

bool ListsCpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// Version 1 mounts each set of controllers in a folder that lists them, but not always in the
// kernel's order: "cpuacct,cpu" may be in "cpu,cpuacct".
std::filesystem::path CpuFolder(const std::filesystem::path& top) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(top, absent)) {
    if (ListsCpu(entry.path().filename())) return entry.path();
  }
  return top;
}

std::vector<int64_t> TargetIds() {
#ifdef __aarch64__
  // Every such CPU has NEON. Highway also asks for AES, which a Raspberry Pi 4 lacks, and which no
  // kernel uses.
  return {HWY_NEON, (HWY_TARGETS & HWY_EMU128) != 0 ? HWY_EMU128 : HWY_SCALAR};
#else
  return hwy::SupportedAndGeneratedTargets();
#endif
}

}  // namespace

const std::vector<SimdTarget>& SimdTargets() {
  static const std::vector<SimdTarget> targets = [] {
    std::vector<SimdTarget> found;
    for (const int64_t id : TargetIds()) {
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

int QuotaCores(const std::filesystem::path& root) {
  double cores = std::numeric_limits<int>::max();
  // Each line is "id:controllers:path". Version 2 names no controllers.
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && !ListsCpu(controllers)) continue;
    std::filesystem::path group = root / "sys/fs/cgroup";
    if (!controllers.empty()) group = CpuFolder(group);
    // A container sees its own group as the top one, whatever the path says.
    cores = std::min(cores, QuotaOf(group));
    for (const auto& name : std::filesystem::path(path).relative_path())
      cores = std::min(cores, QuotaOf(group /= name));
  }
  return static_cast<int>(std::ceil(cores));
}

int AvailableCores() {
  static const int quota = QuotaCores("/");
  cpu_set_t allowed;
  // The call fails on a machine with more cores than a cpu_set_t holds.
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  return std::min(cores, quota);
}

}  // namespace lodrt
