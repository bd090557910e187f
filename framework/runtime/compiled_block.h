#pragma once

#include <vector>

#include "framework/runtime/kernel.h"

namespace lodrt {

// Operators with their kernels chosen, that run in order on whole values. Each value leaves the
// frame after its last use.
class CompiledBlock {
 public:
  CompiledBlock() = default;

  // The values of `kept` stay in the frame. All arguments but the two lists must outlive it.
  CompiledBlock(const Program& program, const std::vector<const Op*>& ops, const Vars& kept,
                const Device& device, const Settings& settings);

  // `chosen` may say which of Groups() are to run. The frame must hold what they need of the
  // others.
  void Run(const RunContext& context, Frame& frame,
           const std::vector<bool>* chosen = nullptr) const;

  // The operators in the order that they run. Those of one group run side by side.
  std::vector<std::vector<const Op*>> Groups() const;

 private:
  // Operators that do not depend on each other, and the values that are dead after them.
  struct Step {
    std::vector<CompiledOp> ops;
    Vars dead;
  };

  std::vector<Step> steps_;
};

}  // namespace lodrt
