#pragma once

#include "framework/runtime/device.h"
#include "memory/cuda/device_memory.h"
#include "platform/cuda/context.h"

namespace lodrt::cuda {

// Chooses a grid for a launch, and queues it.
void Enqueue(const Launch& launch);

// Checks a call that loads or starts a kernel. A kernel is loaded on first use, which takes memory
// that the pool's cache may hold.
void StartKernel(const auto& start) {
  cudaError_t status = start();
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    DevicePool().Trim();
    status = start();
  }
  Check(status, "starting a kernel");
}

}  // namespace lodrt::cuda
