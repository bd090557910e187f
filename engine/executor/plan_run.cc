#include "engine/executor/plan_run.h"

namespace lodrt {
namespace {

// A sum's order depends on how the work is cut, and not on which threads take the parts. So
// cpu_deterministic cuts it as for this many threads, however many there are.
constexpr int kDeterministicParts = 8;

std::unique_ptr<DebugWatcher> WatcherFor(const Plan& plan, Settings settings) {
  settings.check_nan_inf = plan.settings().check_nan_inf;  // Only such a plan can be checked.
  if (!DebugWatcher::IsWanted(settings)) return nullptr;
  return std::make_unique<DebugWatcher>(plan.program(), plan.device(), settings);
}

RunContext ContextFor(const Plan& plan, const Settings& settings, Watcher* watcher) {
  const Device& device = plan.device();
  // One thread feeds a GPU's queue. And only on one thread is there a first bad value.
  const bool on_cpu = device.kind() == DeviceKind::kCpu;
  const int threads = on_cpu && !plan.settings().check_nan_inf ? settings.threads : 1;
  const int parts = on_cpu && settings.cpu_deterministic ? kDeterministicParts : threads;
  return {device, parts, threads, watcher, IsaOf(plan.settings().simd)};
}

}  // namespace

PlanRun::PlanRun(const Plan& plan, const Settings& settings)
    : plan_(plan),
      device_lock_(plan.device().BeginRun()),
      watcher_(WatcherFor(plan, settings)),
      context_(ContextFor(plan, settings, watcher_.get())) {}

void PlanRun::Finish() const {
  if (watcher_) watcher_->Finish();
}

}  // namespace lodrt
