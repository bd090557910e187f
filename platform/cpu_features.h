#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace lodrt {

// An instruction set that the tuned kernels are compiled for.
struct SimdTarget {
  std::string name;  // As the `simd` flag spells it.
  int64_t id;        // Highway's bit for it.
};

// The targets that this CPU runs, fastest first. The last one needs no vector unit.
const std::vector<SimdTarget>& SimdTargets();

// The tightest CPU quota of this process's control groups and their parents, rounded up to whole
// cores, or the largest int. `root` is the folder that holds proc and sys.
int QuotaCores(const std::filesystem::path& root);

// The cores that the calling thread's affinity allows now, or the quota if that is less.
int AvailableCores();

}  // namespace lodrt
