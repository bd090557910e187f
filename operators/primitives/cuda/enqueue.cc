#include "operators/primitives/cuda/enqueue.h"

#include <algorithm>
#include <bit>
#include <typeindex>
#include <unordered_map>

#include "operators/primitives/cuda/launchers.h"
#include "platform/error.h"

namespace lodrt::cuda {
namespace {

// Enough blocks to fill any GPU several times over.
constexpr int64_t kMaxBlocks = 16384;

// The scratch of all teams together, when it is in global memory.
constexpr int64_t kScratchBudget = 256 << 20;

std::unordered_map<std::type_index, Launcher>& Launchers() {
  static auto* const launchers = new std::unordered_map<std::type_index, Launcher>;
  return *launchers;
}

// A power of two that gives each lane about one tile.
unsigned LanesFor(int64_t width, int64_t least) {
  return std::bit_ceil(
      static_cast<unsigned>(std::clamp<int64_t>(Parts(width, kTile), least, kBlockSize)));
}

}  // namespace

bool RegisterLauncher(const std::type_info& type, Launcher launcher) {
  return Launchers().emplace(type, launcher).second;
}

void Enqueue(const Launch& launch) {
  const auto found = Launchers().find(launch.type);
  if (found == Launchers().end()) {
    Fail(ErrorKind::kRuntime,
         "The CUDA library lacks the kernel {}. Build it together with the core.",
         launch.type.name());
  }
  const Launcher& launcher = found->second;
  const Context context;
  cudaLaunchConfig_t config{};
  config.stream = context.stream();
  Coverage coverage{launch.items, nullptr, RoundUp(launch.scratch_bytes, kAlignment)};
  Buffer scratch;

  if (launcher.is_team) {
    int64_t blocks = std::min(launch.items, kMaxBlocks);
    if (coverage.scratch_bytes <= kMaxSharedFloats * int64_t{sizeof(float)}) {
      config.dynamicSmemBytes = coverage.scratch_bytes;
    } else {
      blocks = std::min(blocks, Parts(kScratchBudget, coverage.scratch_bytes));
      scratch = DevicePool().Allocate(blocks * coverage.scratch_bytes);
      coverage.scratch = scratch.get();
    }
    config.blockDim = dim3(LanesFor(launch.width, kWarpSize));
    config.gridDim = dim3(static_cast<unsigned>(blocks));
  } else {
    // Narrow items share a block, and a few wide ones take several each.
    const unsigned lanes = LanesFor(launch.width, 1);
    const auto items = static_cast<unsigned>(std::min<int64_t>(launch.items, kBlockSize / lanes));
    const int64_t blocks = std::min(Parts(launch.items, items), kMaxBlocks);
    const int64_t across =
        std::min(Parts(launch.width, int64_t{lanes} * kTile), kMaxBlocks / blocks);
    config.blockDim = dim3(lanes, items);
    config.gridDim = dim3(static_cast<unsigned>(blocks), static_cast<unsigned>(across));
  }
  StartKernel([&] { return launcher.start(config, launch.kernel, coverage); });
}

}  // namespace lodrt::cuda
