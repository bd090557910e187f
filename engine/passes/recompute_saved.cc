// The pass that has a loop's gradient compute a forward value again, where a few vector
// instructions give it from values that are saved anyway. An LSTM's tanh(c) is one. That is no
// slower than writing the value out and reading it back, and takes no memory.

#include <algorithm>
#include <deque>
#include <map>

#include "engine/pipeline.h"
#include "engine/row_program/row_program.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

constexpr int kMaxOperators = 6;

class RecomputeSaved final : public Rewriter {
 public:
  explicit RecomputeSaved(const Graph& graph) : Rewriter(graph) {
    ForEachOp(old().ops, [&](const Op& op) {
      if (op.loop && op.origin.is_gradient && usage().IsLive(op)) Choose(op);
    });
  }

 private:
  // For each forward value that one gradient loop reads, its step input.
  using Saved = std::map<Var, Var>;

  struct Recipe {
    Var forward;
    const Saved* saved;
  };

  void Choose(const Op& gradient) {
    Saved& saved = saved_.emplace_back();
    Vars optional;
    for (const auto& [outer, inner] : gradient.loop->step_inputs) {
      const Op* forward = old().vars[outer].producer;
      if (!usage().IsLive(inner) || forward == nullptr || !forward->loop ||
          forward->loop->table != gradient.loop->table)
        continue;
      for (const auto& output : forward->loop->stacked) {
        if (output.outer != outer) continue;
        saved[output.inner] = inner;
        if (usage().SoleReader(outer) != nullptr && !usage().LeavesBlock(inner))
          optional.push_back(output.inner);
      }
    }
    // Earlier values first, so that later ones are counted from what really stays.
    std::ranges::sort(optional);
    for (const Var forward : optional) {
      int budget = kMaxOperators;
      if (!saved.contains(forward) || !CanCompute(forward, saved, budget)) continue;
      recipes_[saved.at(forward)] = {forward, &saved};
      saved.erase(forward);
    }
  }

  bool CanCompute(Var var, const Saved& saved, int& budget) const {
    const Op* op = old().vars[var].producer;
    return op != nullptr && op->outputs.size() == 1 && old().Type(var).depth == 0 &&
           CanLower(old(), *op) && --budget >= 0 && std::ranges::all_of(op->inputs, [&](Var input) {
             return old().IsShared(input) || saved.contains(input) ||
                    CanCompute(input, saved, budget);
           });
  }

  bool Visit(const Op& op, Builder& builder) override {
    for (const Var input : op.inputs) {
      const auto recipe = recipes_.find(input);
      if (recipe == recipes_.end() || !builder.in_step()) continue;
      Bind(input, Compute(recipe->second.forward, *recipe->second.saved, builder));
      recipes_.erase(recipe);
    }
    return false;
  }

  Var Compute(Var var, const Saved& saved, Builder& builder) const {
    if (old().IsShared(var)) return Map(var);
    if (saved.contains(var)) return Map(saved.at(var));
    const Op& op = *old().vars[var].producer;
    Vars inputs = op.inputs;
    for (Var& input : inputs) input = Compute(input, saved, builder);
    return builder.Emit(op.type(), inputs, op.attrs);
  }

  std::deque<Saved> saved_;
  std::map<Var, Recipe> recipes_;  // By the step input that each replaces.
};

const bool kRegistered =
    RegisterPass(PassId::kRecomputeSaved, [](Graph& graph, const Device& device) {
      // On a GPU it would be one more launch, for a saving that has not been measured.
      if (device.kind() == DeviceKind::kCpu) graph = RecomputeSaved(graph).Run();
    });

}  // namespace
}  // namespace lodrt
