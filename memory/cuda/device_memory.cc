#include "memory/cuda/device_memory.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "platform/cuda/context.h"
#include "platform/flags.h"

namespace lodrt::cuda {
namespace {

// Small uploads, such as a loop's row numbers, share pinned blocks of this size.
constexpr int64_t kBlockBytes = 1 << 20;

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
            cudaStreamSynchronize(context.stream());  // Queued work may still use it.
            cudaFree(block);
          },
      .limit = GpuMemoryLimit,
      .limit_flag = "gpu_memory_limit_mb",
      .fill =
          [](void* block, int byte, int64_t bytes) {
            const Context context;
            Check(cudaMemsetAsync(block, byte, bytes, context.stream()), "filling memory");
          },
  });
  return *pool;
}

void CopyToDevice(std::byte* out, std::span<const std::byte> in) {
  if (in.empty()) return;
  const Context context;
  Staging& staging = GetStaging();
  const std::lock_guard lock(staging.mutex);
  const int64_t bytes = RoundUp(std::ssize(in), kAlignment);
  if (std::ssize(staging.unused) < bytes) {
    const int64_t size = std::max(bytes, kBlockBytes);
    staging.unused =
        std::span(staging.blocks.emplace_back(PinnedPool().Allocate(size)).get(), size);
  }
  std::byte* pinned = staging.unused.data();
  staging.unused = staging.unused.subspan(bytes);
  std::ranges::copy(in, pinned);
  Check(cudaMemcpyAsync(out, pinned, in.size(), cudaMemcpyHostToDevice, context.stream()),
        "copying to the GPU");
}

void CopyToHost(std::span<std::byte> out, const std::byte* in) {
  if (out.empty()) return;
  const Context context;
  Staging& staging = GetStaging();
  const std::lock_guard lock(staging.mutex);
  const Buffer pinned = PinnedPool().Allocate(std::ssize(out));
  Check(cudaMemcpyAsync(pinned.get(), in, out.size(), cudaMemcpyDeviceToHost, context.stream()),
        "copying from the GPU");
  Check(cudaStreamSynchronize(context.stream()), "running kernels");
  std::copy_n(pinned.get(), out.size(), out.begin());
  staging.blocks.clear();
  staging.unused = {};
}

}  // namespace lodrt::cuda
