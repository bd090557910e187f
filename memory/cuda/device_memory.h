#pragma once

#include <cstddef>
#include <span>

#include "memory/pool.h"

namespace lodrt::cuda {

// GPU memory. cudaMalloc and cudaFree wait for the device, so blocks are cached.
MemoryPool& DevicePool();

// Queues a copy to the device, and returns without waiting. `in` is free at once: it goes through
// pinned memory, which is kept until the next CopyToHost.
void CopyToDevice(std::byte* out, std::span<const std::byte> in);

// Waits for all queued work, and for the copy.
void CopyToHost(std::span<std::byte> out, const std::byte* in);

}  // namespace lodrt::cuda
