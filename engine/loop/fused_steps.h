#pragma once

#include <memory>
#include <span>

#include "engine/row_program/interpreter.h"
#include "framework/runtime/kernel.h"

namespace lodrt {

// Runs many steps of a loop in one call, where a call for each operator and step would cost more
// than the work. Each device has its own, for the steps that it knows how to fuse.
class FusedSteps {
 public:
  virtual ~FusedSteps() = default;

  // Whether it is the faster way from a step of this many rows on. Later steps have no more.
  virtual bool Pays(const RunContext& context, int64_t rows) const = 0;

  // `operands` are the inputs and then the outputs of each operator in turn.
  virtual void Run(const RunContext& context, std::span<const StepOperand> operands,
                   std::span<const int64_t> batch_sizes) const = 0;
};

// For the operators of a step, in order. Null if their device cannot fuse them.
std::unique_ptr<const FusedSteps> FuseSteps(std::span<const KernelSpec> step);

// A device's library calls this when it loads. Returns true, so that it can initialise a static.
bool RegisterFusedSteps(DeviceKind device, decltype(&FuseSteps) fuse);

}  // namespace lodrt
