// Spares training from saving a large state at every step. The forward loop saves nothing. The
// gradient gets a copy of it, runs that once to keep the state at the start of each chunk, and then
// again for each chunk just before it needs the chunk's values.
//
// Two passes do that. A rewrite makes the copy, as an ordinary loop that later passes treat like
// any other. Scheduling then moves it into the gradient.

#include <algorithm>
#include <utility>

#include "engine/passes/large_values.h"
#include "engine/passes/passes.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

// Whether saving `output` takes much more memory than the loop's inputs do.
bool IsTooLargeToSave(const Program& program, const Loop& loop, const Loop::Binding& output) {
  int64_t inputs = 0;
  for (const auto& input : loop.step_inputs) inputs += program.Type(input.inner).width();
  return program.Type(output.inner).width() > 2 * inputs &&
         LargeValues(program, loop).Has(output.inner);
}

// The outputs of its forward loop that `gradient` reads, and nothing but gradients do. None, unless
// one is too large to save.
Vars ValuesToReplay(const Program& program, const Usage& usage, const Loop& gradient) {
  Vars values;
  bool pays = false;
  for (const SavedValue& saved : SavedValues(gradient)) {
    const Loop& forward = *gradient.gradient_of;
    const Loop::Binding& output = forward.stacked[saved.output];
    const auto is_gradient = [&](const Op* op) {
      return op->loop && op->loop->gradient_of == &forward;
    };
    if (!usage.IsLive(gradient.step_inputs[saved.input].inner) || usage.LeavesBlock(output.outer) ||
        program.Type(output.inner).depth != 0 ||
        !std::ranges::all_of(usage.Readers(output.outer), is_gradient)) {
      continue;
    }
    values.push_back(output.outer);
    pays = pays || IsTooLargeToSave(program, forward, output);
  }
  return pays ? values : Vars{};
}

// Copies an operator that has been copied before.
class SecondCopier final : public Copier {
 public:
  SecondCopier(const Program& source, const Usage& usage) : Copier(source), usage_(usage) {}

  using Copier::CopyOp;

 private:
  bool Keeps(Var var) const override { return usage_.IsLive(var); }

  const Usage& usage_;
};

class LoopDuplicator final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void Copy(const Ops& ops, Builder& builder) override {
    for (const auto& op : ops) {
      const Vars values =
          op->loop && usage().IsLive(*op) ? ValuesToReplay(old(), usage(), *op->loop) : Vars{};
      if (values.empty()) {
        CopyOp(*op, builder);
        continue;
      }
      const Op& forward = *old().vars[values.front()].producer;
      SecondCopier second(old(), usage());
      second.Bind(forward.inputs, Map(forward.inputs));
      second.CopyOp(forward, builder);

      const Vars first_values = Map(values);
      const Loop* first_loop =
          std::exchange(MappedLoop(*forward.loop), builder.ops().back()->loop.get());
      Bind(values, second.Map(values));
      CopyOp(*op, builder);
      Bind(values, first_values);
      MappedLoop(*forward.loop) = first_loop;
    }
  }
};

void ReplayInBlock(Program& program, const Usage& usage, Ops& ops) {
  std::vector<std::pair<const Op*, Op*>> pairs;
  for (const auto& op : ops) {
    for (Ops* block : op->Blocks()) ReplayInBlock(program, usage, *block);
    const Vars values = op->loop ? ValuesToReplay(program, usage, *op->loop) : Vars{};
    if (values.empty()) continue;
    const Op* forward = program.vars[values.front()].producer;
    const auto serves_only_this = [&](Var var) {
      return !usage.IsLive(var) ||
             (usage.SoleReader(var) == op.get() && std::ranges::count(values, var) > 0);
    };
    if (std::ranges::all_of(forward->outputs, serves_only_this))
      pairs.emplace_back(forward, op.get());
  }
  for (const auto& [forward, gradient] : pairs) Editor(program).AddReplay(ops, *forward, *gradient);
}

}  // namespace

void DuplicateLoops(Graph& graph) { graph = LoopDuplicator(graph).Run(); }

void Replay(Graph& graph) {
  ReplayInBlock(graph.program, Usage(graph.program, graph.results), graph.program.ops);
}

}  // namespace lodrt
