#include "engine/executor/derived_cache.h"

#include "engine/executor/plan_run.h"

namespace lodrt {

DerivedCache::Values DerivedCache::Provide(const PlanRun& run, std::optional<uint64_t> version,
                                           const FindState& find_state, Frame& frame) {
  Values values = Find(run, version, find_state);
  for (size_t i = 0; i < values->size(); ++i)
    frame.Refer(run.plan().derived_vars()[i], (*values)[i]);
  return values;
}

DerivedCache::Values DerivedCache::Find(const PlanRun& run, std::optional<uint64_t> version,
                                        const FindState& find_state) {
  const std::lock_guard lock(mutex_);
  if (values_ && version == version_) return values_;
  values_.reset();  // So that the new values can take its memory.

  // A frame of their own, as the operators release their inputs, which the run may still need.
  const Plan& plan = run.plan();
  Frame frame(plan.program().vars.size());
  for (const Var var : plan.derived_from()) frame.Refer(var, find_state(var));
  plan.RunDerived(run.context(), frame);
  if (!plan.derived_vars().empty()) RaiseDeviceFault(plan.device());

  auto values = std::make_shared<std::vector<Value>>();
  for (const Var var : plan.derived_vars()) values->push_back(frame.Get(var));
  if (version) {
    version_ = *version;
    values_ = values;
  }
  return values;
}

}  // namespace lodrt
