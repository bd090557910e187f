#include "memory/cuda/device_memory.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "memory/cuda/pinned_results.h"
#include "platform/cuda/context.h"
#include "platform/flags.h"

namespace lodrt::cuda {
namespace {

// Uploads go through pinned blocks of this size. Small ones, such as a loop's row numbers, share a
// block. A large one takes many, and the GPU reads each while the host fills the next.
constexpr int64_t kBlockBytes = 1 << 20;

// A result of this size stays in the pinned memory that it came to, as a second copy would take
// several times as long as the first. But pinned memory cannot be swapped out, so only so much
// does.
constexpr int64_t kLargeResultBytes = 64 << 10;
constexpr int64_t kPinnedBudget = 512 << 20;

// The pool answers a refusal by emptying its cache and asking again.
void* BlockOrNull(cudaError_t status, void* block) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  Check(status, "allocating memory");
  return block;
}

MemoryPool& PinnedPool() {
  static auto* const pool = new MemoryPool({
      .allocate =
          [](int64_t bytes) {
            const Context context;
            void* block = nullptr;
            const cudaError_t status = cudaMallocHost(&block, bytes);
            return BlockOrNull(status, block);
          },
      .release =
          [](void* block) {
            const Context context;
            cudaFreeHost(block);
          },
      .limit = HostMemoryLimit,
      .limit_flag = "cpu_memory_limit_mb",
  });
  return *pool;
}

// The pinned memory that queued uploads still read.
struct Staging {
  std::mutex mutex;
  std::vector<Buffer> blocks;
  std::span<std::byte> unused;  // Of the last block.
};

Staging& GetStaging() {
  static auto* const staging = new Staging;
  return *staging;
}

}  // namespace

MemoryPool& DevicePool() {
  static auto* const pool = new MemoryPool({
      .allocate =
          [](int64_t bytes) {
            const Context context;
            void* block = nullptr;
            const cudaError_t status = cudaMalloc(&block, bytes);
            return BlockOrNull(status, block);
          },
      .release =
          [](void* block) {
            const Context context;
            cudaDeviceSynchronize();  // Queued work may still use it.
            cudaFree(block);
          },
      .limit = GpuMemoryLimit,
      .limit_flag = "gpu_memory_limit_mb",
      .fill =
          [](void* block, int byte, int64_t bytes) {
            const Context context;
            Check(cudaMemsetAsync(block, byte, bytes, context.stream()), "filling memory");
          },
      .shelf = Fork::Branch,
  });
  return *pool;
}

void EmptyCaches() {
  DevicePool().Trim();
  PinnedPool().Trim();
}

void CopyToDevice(std::byte* out, std::span<const std::byte> in) {
  const Context context;
  Staging& staging = GetStaging();
  const std::lock_guard lock(staging.mutex);
  for (int64_t first = 0; first < std::ssize(in); first += kBlockBytes) {
    const int64_t bytes = std::min(kBlockBytes, std::ssize(in) - first);
    if (std::ssize(staging.unused) < bytes) {
      staging.blocks.push_back(PinnedPool().Allocate(kBlockBytes));
      staging.unused = std::span(staging.blocks.back().get(), kBlockBytes);
    }
    std::byte* pinned = staging.unused.data();
    staging.unused = staging.unused.subspan(RoundUp(bytes, kAlignment));
    std::copy_n(in.data() + first, bytes, pinned);
    Check(cudaMemcpyAsync(out + first, pinned, bytes, cudaMemcpyHostToDevice, context.stream()),
          "copying to the GPU");
  }
}

Buffer CopyToHost(const std::byte* in, int64_t bytes) {
  if (bytes == 0) return HostPool().Allocate(0);
  const Context context;
  Staging& staging = GetStaging();
  const std::lock_guard lock(staging.mutex);
  const bool waits_for_all = !Fork::IsOpen();
  Buffer pinned = PinnedPool().Allocate(bytes);
  Check(cudaMemcpyAsync(pinned.get(), in, bytes, cudaMemcpyDeviceToHost, context.stream()),
        "copying from the GPU");
  Check(cudaStreamSynchronize(context.stream()), "running kernels");
  if (waits_for_all) {
    staging.blocks.clear();
    staging.unused = {};
  }
  if (bytes >= kLargeResultBytes && PinnedPool().statistics().used_bytes <= kPinnedBudget)
    return PrivateToProcess(std::move(pinned), bytes);
  Buffer copy = HostPool().Allocate(bytes);
  std::copy_n(pinned.get(), bytes, copy.get());
  return copy;
}

}  // namespace lodrt::cuda
