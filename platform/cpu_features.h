#pragma once

#include <cstdint>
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

// The cores that this process may run on.
int AvailableCores();

}  // namespace lodrt
