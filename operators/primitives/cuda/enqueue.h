#pragma once

#include "framework/runtime/device.h"

namespace lodrt::cuda {

// Chooses a grid for a launch, and queues it.
void Enqueue(const Launch& launch);

}  // namespace lodrt::cuda
