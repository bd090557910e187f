// The pass that has a loop's gradient compute a forward value again, where a few vector
// instructions give it from values that are saved anyway. An LSTM's tanh(c) is one. That is no
// slower than writing the value out and reading it back, and takes no memory. A large value may
// also be computed from the loop's inputs, which are then kept for the gradient.

#include <algorithm>
#include <deque>
#include <map>

#include "engine/passes/large_values.h"
#include "engine/passes/passes.h"
#include "engine/row_program/row_program.h"
#include "framework/autodiff/recomputer.h"
#include "framework/ir/loop_builder.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

constexpr int kMaxOperators = 6;
constexpr int kMaxOperatorsIfLarge = 16;

class SavedValueRecomputer final : public Rewriter {
 public:
  explicit SavedValueRecomputer(const Graph& graph) : Rewriter(graph) {
    ForEachOp(old().ops, [&](const Op& op) {
      if (op.loop && usage().IsLive(op)) Choose(*op.loop);
    });
  }

 private:
  // For each forward value that one gradient loop reads, its step input, or the outer variable
  // that can become one.
  using Saved = std::map<Var, Var>;

  struct Recipe {
    Var forward;
    const Saved* saved;
  };

  void Choose(const Loop& gradient) {
    Saved& saved = saved_.emplace_back();
    Vars optional;
    for (const SavedValue& value : SavedValues(gradient)) {
      const auto [outer, inner] = gradient.step_inputs[value.input];
      if (!usage().IsLive(inner)) continue;
      const Var forward = gradient.gradient_of->stacked[value.output].inner;
      saved[forward] = inner;
      if (usage().SoleReader(outer) != nullptr && !usage().LeavesBlock(inner))
        optional.push_back(forward);
    }
    if (optional.empty()) return;
    const LargeValues large(old(), *gradient.gradient_of);
    if (!large.shape().empty()) AddStepInputs(gradient, saved);

    // Earlier values first, so that later ones are counted from what really stays.
    std::ranges::sort(optional);
    for (const Var forward : optional) {
      Budget budget = large.Has(forward) ? Budget{kMaxOperatorsIfLarge, nullptr}
                                         : Budget{kMaxOperators, &large};
      if (!saved.contains(forward) || !CanCompute(forward, saved, budget)) continue;
      recipes_[saved.at(forward)] = {forward, &saved};
      saved.erase(forward);
    }
  }

  // Outer products are made of the forward loop's inputs. In the root block, the gradient can
  // read even those that it has not needed so far.
  void AddStepInputs(const Loop& gradient, Saved& saved) const {
    for (const auto& [outer, forward] : gradient.gradient_of->step_inputs) {
      const auto input = std::ranges::find(gradient.step_inputs, outer, &Loop::Binding::outer);
      if (input != gradient.step_inputs.end() && usage().IsLive(input->inner)) {
        saved.emplace(forward, input->inner);
      } else if (old().vars[outer].block == kRootBlock &&
                 old().vars[gradient.table].block == kRootBlock && usage().IsLive(forward)) {
        saved.emplace(forward, outer);
      }
    }
  }

  struct Budget {
    int operators;
    const LargeValues* avoided;  // A small value is not worth a pass over a large one.
  };

  bool CanCompute(Var var, const Saved& saved, Budget& budget) const {
    const Op* op = old().vars[var].producer;
    if (op == nullptr || op->outputs.size() != 1 || old().Type(var).depth != 0 ||
        !CanLower(old(), *op) || --budget.operators < 0) {
      return false;
    }
    if (budget.avoided != nullptr && (op->Is("matmul") || budget.avoided->HasAny(op->inputs)))
      return false;
    return std::ranges::all_of(op->inputs, [&](Var input) {
      return old().IsShared(input) || saved.contains(input) || CanCompute(input, saved, budget);
    });
  }

  bool Visit(const Op& op, Builder& builder) override {
    for (const Var input : op.inputs) {
      const auto recipe = recipes_.find(input);
      if (recipe == recipes_.end() || !builder.in_step()) continue;
      Bind(input, Compute(recipe->second, builder));
      recipes_.erase(recipe);
    }
    return false;
  }

  Var Compute(const Recipe& recipe, Builder& builder) const {
    const auto find_saved = [&](Var var) {
      if (old().IsShared(var)) return Map(var);
      if (!recipe.saved->contains(var)) return kNoVar;
      const Var saved = recipe.saved->at(var);
      return old().InStep(saved) ? Map(saved)
                                 : dynamic_cast<LoopBuilder&>(builder).StepInput(Map(saved));
    };
    return Recomputer(old(), builder, find_saved).Get(recipe.forward);
  }

  std::deque<Saved> saved_;
  std::map<Var, Recipe> recipes_;  // By the step input that each replaces.
};

}  // namespace

void RecomputeSaved(Graph& graph) { graph = SavedValueRecomputer(graph).Run(); }

}  // namespace lodrt
