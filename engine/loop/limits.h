#pragma once

#include "framework/ir/program.h"
#include "framework/runtime/device.h"

namespace lodrt {

// The device's limits, with as many sequences and rows as its bytes allow for this loop.
Device::LoopLimits LimitsFor(const Program& program, const Loop& loop, const Device& device);

}  // namespace lodrt
