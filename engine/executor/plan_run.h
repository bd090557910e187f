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

  // The plan's main phase, on a frame that holds its feeds, state and derived values. The results
  // are host values that share memory with nothing else. A memory error says what was large.
  std::vector<Value> RunMain(Frame& frame) const;

  // Reports a run that has succeeded.
  void Finish() const;

 private:
  const Plan& plan_;
  const std::unique_lock<std::mutex> device_lock_;
  const std::unique_ptr<DebugWatcher> watcher_;
  const RunContext context_;
};

// Throws unless `feeds` fit `inputs`, and have equally many samples.
void CheckFeeds(const std::vector<InputSpec>& inputs, const std::vector<LoDTensor>& feeds);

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
