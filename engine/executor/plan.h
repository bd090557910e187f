#pragma once

#include <set>
#include <tuple>
#include <vector>

#include "framework/ir/narrow_weights.h"
#include "framework/ir/program.h"
#include "framework/runtime/compiled_block.h"

namespace lodrt {

// The current flags as a new plan takes them. Settings of one variant give the same plan.
Settings PlanningSettings();
using PlanVariant = std::tuple<bool, bool, bool, int64_t, bool>;
PlanVariant VariantOf(const Settings& settings);

// How to compute some variables of a program: the passes have run, the kernels are chosen, and
// each value's last use is known. It is made once, fits any lengths, and never changes, so threads
// may share it. A run goes through three phases, on one frame.
class Plan {
 public:
  // `rewrite` and `narrow` are those of PipelineOptions.
  Plan(const Program& source, const Vars& fetches, bool training, const Device& device,
       const Settings& settings, const std::function<void(Graph&)>& rewrite = nullptr,
       NarrowWeights narrow = {});

  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // The program after the passes, whose variables number the frame, and the fetches in it.
  const Program& program() const { return graph_.program; }
  const Vars& results() const { return graph_.results; }

  // Work on state alone, such as packing weights. The values of derived_vars() stay good until
  // the state in derived_from() changes. A DerivedCache runs that work.
  const Vars& derived_vars() const { return derived_vars_; }
  const std::set<Var>& derived_from() const { return derived_from_; }

  // Returns the fetches, and leaves only what the updates need in the frame.
  std::vector<Value> RunMain(const RunContext& context, Frame& frame) const;

  void RunUpdates(const RunContext& context, Frame& frame) const;
  const std::set<Var>& updated_state() const { return updated_state_; }

  // What it was made for, and the operators of its three phases.
  const Device& device() const { return device_; }
  const Settings& settings() const { return settings_; }
  const NarrowWeights& narrow() const { return narrow_; }
  const CompiledBlock& derived() const { return derived_; }
  const CompiledBlock& main() const { return main_; }
  const std::vector<CompiledOp>& updates() const { return updates_; }

 private:
  const Device& device_;
  const Settings settings_;
  const NarrowWeights narrow_;
  const Graph graph_;
  CompiledBlock derived_;
  CompiledBlock main_;
  std::vector<CompiledOp> updates_;
  Vars derived_vars_;
  std::set<Var> derived_from_;
  std::set<Var> updated_state_;
  Vars dead_after_fetch_;
};

}  // namespace lodrt
