#pragma once

#include <memory>
#include <mutex>

#include "engine/executor/plan.h"
#include "framework/debug/bad_values.h"
#include "framework/debug/debug_watcher.h"
#include "platform/error.h"

namespace lodrt {

// What one run of a plan holds, whoever owns the state: its turn on the device, and its watcher.
class PlanRun {
 public:
  PlanRun(const Plan& plan, const Settings& settings);

  const Plan& plan() const { return plan_; }
  const RunContext& context() const { return context_; }

  // Reports a run that has succeeded.
  void Finish() const;

 private:
  const Plan& plan_;
  const std::unique_lock<std::mutex> device_lock_;
  const std::unique_ptr<DebugWatcher> watcher_;
  const RunContext context_;
};

// Calls `run`, and turns whatever stops it into an Error that leaves the device usable.
template <typename Work>
auto Guarded(const Device& device, const Work& run) try {
  return run();
} catch (const BadValue& bad) {
  bad.Raise();
} catch (const Error& error) {
  // What the failed run took is now cached, and would keep others, such as a GPU's driver, short.
  if (error.kind() == ErrorKind::kMemory) device.pool().Trim();
  throw;
}

}  // namespace lodrt
