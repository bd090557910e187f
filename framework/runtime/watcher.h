#pragma once

#include <functional>

#include "framework/runtime/kernel.h"

namespace lodrt {

// Stands around every operator of one run. The run's threads share it.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // Both call `run`, which runs the operator.
  virtual void Watch(const KernelArgs& args, const std::function<void()>& run) = 0;
  virtual void Watch(const Op& op, const RowArgs& args, const std::function<void()>& run) = 0;

  // Sees values that are past their last use, before they leave the frame.
  virtual void Retire(const Frame& frame, const Vars& dead) = 0;
};

}  // namespace lodrt
