#include "engine/executor/executor.h"

#include <algorithm>
#include <shared_mutex>

#include "engine/executor/plan_run.h"
#include "framework/debug/bad_values.h"
#include "framework/ir/prune.h"
#include "platform/error.h"
#include "platform/interrupt.h"

namespace lodrt {

const std::vector<InputSpec>& BoundPlan::inputs() const { return plan_->program().inputs; }

Executor::Executor(std::string_view device, int64_t seed)
    : device_(FindDevice(device)), state_(device_, seed) {}

std::shared_ptr<BoundPlan> Executor::Prepare(const std::shared_ptr<const Program>& program,
                                             const Vars& fetches, std::optional<bool> training) {
  const Settings settings = PlanningSettings();
  const PlanKey key{fetches, training, VariantOf(settings)};
  const std::lock_guard lock(plans_mutex_);
  Plans& plans = plans_[program];
  if (const auto found = plans.find(key); found != plans.end()) return found->second;

  std::erase_if(plans_, [](const auto& entry) { return entry.first.expired(); });
  std::shared_ptr<BoundPlan> bound = MakePlan(
      *program, fetches, training ? *training : NeedsTraining(*program, fetches), settings);
  bound->declared_ = program->states;
  return plans[key] = std::move(bound);
}

std::shared_ptr<BoundPlan> Executor::MakePlan(const Program& program, const Vars& fetches,
                                              bool training, const Settings& settings) {
  return std::make_shared<BoundPlan>(
      std::make_unique<const Plan>(program, fetches, training, device_, settings));
}

void Executor::Bind(BoundPlan& bound) {
  const std::lock_guard lock(bound.bind_mutex_);
  if (bound.is_bound_) return;
  const std::vector<StateSpec>& specs = bound.plan().program().states;
  state_.Declare(bound.declared_);
  const std::vector<StateStore::Entry*> entries = state_.Bind(specs);
  for (size_t i = 0; i < specs.size(); ++i) bound.states_[specs[i].var] = entries[i];
  bound.derived_ = derived_.Admit(bound.plan());
  bound.is_bound_ = true;
}

std::vector<Value> Executor::Run(BoundPlan& bound, std::vector<LoDTensor> feeds) {
  return Guarded(device_, [&] {
    CheckFeeds(bound.inputs(), feeds);
    Bind(bound);
    return RunBound(bound, std::move(feeds));
  });
}

std::vector<Value> Executor::RunBound(BoundPlan& bound, std::vector<LoDTensor> feeds) {
  const Plan& plan = bound.plan();
  const Program& program = plan.program();
  const bool has_samples = bound.BeginBatch(feeds.empty() || feeds[0].NumEntries(0) > 0);
  const bool updates = has_samples && !plan.updated_state().empty();

  std::shared_lock reading(state_.mutex(), std::defer_lock);
  std::unique_lock writing(state_.mutex(), std::defer_lock);
  updates ? writing.lock() : reading.lock();

  const PlanRun run(plan, CurrentSettings());
  const RunContext& context = run.context();
  const bool checks = plan.settings().check_nan_inf;
  Frame frame(program.vars.size());
  for (const auto& [var, entry] : bound.states_) frame.Refer(var, entry->value);
  for (size_t i = 0; i < feeds.size(); ++i) {
    frame.Set(program.inputs[i].var, device_.FromHost(std::move(feeds[i])));
  }
  if (checks) CheckGivenValues(device_, program, frame);
  const auto find_state = [&](Var var) {
    const StateStore::Entry& entry = *bound.states_.at(var);
    return DerivedCache::State{entry.value, entry.version};
  };
  const DerivedCache::Values derived = derived_.Provide(bound.derived_, run, find_state, frame);

  std::vector<Value> results = run.RunMain(frame);

  if (updates && checks)
    RehearseUpdates(device_, program, plan.updates(), plan.updated_state(), frame);
  bound.EndBatch();
  if (updates) {
    const Interruptible interruptible(nullptr);  // Half an update would spoil the state.
    state_.CountUpdate();
    for (const Var var : plan.updated_state()) ++bound.states_.at(var)->version;
    plan.RunUpdates(context, frame);
  }
  run.Finish();
  return results;
}

}  // namespace lodrt
