#pragma once

#include <atomic>

#include "engine/executor/executor.h"

namespace lodrt {

// The executor of one rank, whose feeds are its shard of a batch. A plan that needs only that shard
// runs as on any executor. The others are joint: all ranks run them together, one thread at a time,
// and a caller that gets an error from one must Withdraw.
class RankExecutor final : public Executor {
 public:
  using Executor::Executor;

  static bool IsJoint(const BoundPlan& plan);

  // Says that this rank's state may now differ from the others'. The next run of each joint plan
  // then takes rank 0's, as its first one does.
  void NoteOwnState() { ++state_changes_; }

 private:
  class JointPlan;

  std::shared_ptr<BoundPlan> MakePlan(const Program& program, const Vars& fetches, bool training,
                                      const Settings& settings) override;

  std::atomic<int64_t> state_changes_ = 0;
};

}  // namespace lodrt
