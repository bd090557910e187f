#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "engine/executor/derived_cache.h"
#include "engine/executor/plan.h"
#include "framework/ir/program.h"
#include "framework/runtime/state_store.h"
#include "framework/tensor/value.h"

namespace lodrt {

// A plan, bound to the state of one executor. It needs its source program no longer.
class BoundPlan {
 public:
  explicit BoundPlan(std::unique_ptr<const Plan> plan) : plan_(std::move(plan)) {}
  virtual ~BoundPlan() = default;

  // The feeds that the fetches need, in the order that Executor::Run takes them.
  const std::vector<InputSpec>& inputs() const;

  const Plan& plan() const { return *plan_; }

 private:
  friend class Executor;

  // For a plan whose feeds are only a part of the batch. The first is called before a run reads any
  // state, and says whether the whole batch has samples. The second may still stop its updates.
  virtual bool BeginBatch(bool has_samples) { return has_samples; }
  virtual void EndBatch() {}

  const std::unique_ptr<const Plan> plan_;
  std::vector<StateSpec> declared_;  // All state of the source program.

  // The first run fills the next two.
  std::mutex bind_mutex_;
  bool is_bound_ = false;
  std::map<Var, StateStore::Entry*> states_;
  DerivedCache::Lease derived_;
};

// Runs programs on one device, and owns their parameters. Threads may share an executor: runs
// that update state take turns, and the others run side by side.
class Executor {
 public:
  Executor(std::string_view device, int64_t seed);
  virtual ~Executor() = default;

  // Plans the work that `fetches` need under the current flags, or finds the earlier plan. Unless
  // `training` says otherwise, dropout is on when a gradient or an update is among that work. No
  // thread may add to the program during the call. It never waits for a run.
  std::shared_ptr<BoundPlan> Prepare(const std::shared_ptr<const Program>& program,
                                     const Vars& fetches, std::optional<bool> training = {});

  // `feeds` are host tensors, which it checks against the inputs' types, and only
  // borrows. The results are host values that share memory with nothing else. Updates apply
  // last, so a run that throws changes nothing.
  std::vector<Value> Run(BoundPlan& bound, std::vector<LoDTensor> feeds);

  StateStore& state() { return state_; }

 protected:
  virtual std::shared_ptr<BoundPlan> MakePlan(const Program& program, const Vars& fetches,
                                              bool training, const Settings& settings);

  const Device& device() const { return device_; }

 private:
  using PlanKey = std::tuple<Vars, std::optional<bool>, PlanVariant>;
  using Plans = std::map<PlanKey, std::shared_ptr<BoundPlan>>;

  void Bind(BoundPlan& bound);
  std::vector<Value> RunBound(BoundPlan& bound, std::vector<LoDTensor> feeds);

  const Device& device_;
  StateStore state_;
  DerivedCache derived_;
  std::mutex plans_mutex_;
  std::map<std::weak_ptr<const Program>, Plans, std::owner_less<>> plans_;
};

}  // namespace lodrt
