#pragma once

#include <cstddef>
#include <span>

#include "memory/pool.h"

namespace lodrt::cuda {

// GPU memory. cudaMalloc and cudaFree wait for the device, so blocks are cached.
MemoryPool& DevicePool();

// Of that pool, and of the pinned memory that copies go through.
void EmptyCaches();

// Queues a copy to the device, and returns without waiting. `in` is free at once: it goes through
// pinned memory, which is kept until the next CopyToHost.
void CopyToDevice(std::byte* out, std::span<const std::byte> in);

// Waits for the work that is queued before it, and returns a copy in host memory.
Buffer CopyToHost(const std::byte* in, int64_t bytes);

}  // namespace lodrt::cuda
