#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <typeinfo>

namespace lodrt::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;
inline constexpr int kTile = 4;  // Four floats are one vector load.

// A block gets 48 KiB without asking, and its reductions need a little of that.
inline constexpr int64_t kMaxSharedFloats = (46 << 10) / sizeof(float);

constexpr int64_t Parts(int64_t size, int64_t each) { return (size + each - 1) / each; }

// How a grid covers the items of a launch. Blocks stride over the items, so any count fits.
struct Coverage {
  int64_t items;
  std::byte* scratch;  // For all teams, if it is too large for shared memory.
  int64_t scratch_bytes;
};

// Starts one type of kernel, whose bytes are at `kernel`.
struct Launcher {
  bool is_team;
  cudaError_t (*start)(const cudaLaunchConfig_t& config, const void* kernel, Coverage coverage);
};

// Returns true, so that it can initialise a static.
bool RegisterLauncher(const std::type_info& type, Launcher launcher);

}  // namespace lodrt::cuda
