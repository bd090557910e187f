#pragma once

#include <set>
#include <vector>

#include "framework/kernel.h"
#include "framework/program.h"

namespace lodrt {

// How to compute some variables of a program: the passes have run, the kernels are chosen, and
// each value's last use is known. It is made once, fits any lengths, and never changes, so threads
// may share it. A run goes through three phases, on one frame.
class Plan {
 public:
  Plan(const Program& source, const Vars& fetches, bool training, const Device& device,
       const Settings& settings);

  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // The program after the passes, whose variables number the frame.
  const Program& program() const { return graph_.program; }

  // Work on state alone, such as packing weights. The values of derived_vars() stay good until
  // that state changes.
  void RunDerived(const RunContext& context, Frame& frame) const;
  const Vars& derived_vars() const { return derived_vars_; }

  // Returns the fetches, and leaves only what the updates need in the frame.
  std::vector<Value> RunMain(const RunContext& context, Frame& frame) const;

  void RunUpdates(const RunContext& context, Frame& frame) const;
  const std::set<Var>& updated_state() const { return updated_state_; }

 private:
  // Operators that do not depend on each other, and the values that are dead after them.
  struct Step {
    std::vector<CompiledOp> ops;
    Vars dead;
  };

  std::vector<Step> Compile(const std::vector<const Op*>& ops, const Vars& kept,
                            const Device& device) const;
  static void Run(const std::vector<Step>& steps, const RunContext& context, Frame& frame);

  const Settings settings_;
  const Graph graph_;
  std::vector<Step> derived_;
  std::vector<Step> main_;
  std::vector<CompiledOp> updates_;
  Vars derived_vars_;
  std::set<Var> updated_state_;
  Vars dead_after_fetch_;
};

}  // namespace lodrt
