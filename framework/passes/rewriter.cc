#include "framework/passes/rewriter.h"

#include "framework/loop_builder.h"

namespace lodrt {

Rewriter::Rewriter(const Program& program, const Vars& results, bool share_duplicates)
    : old_(program),
      results_(results),
      share_duplicates_(share_duplicates),
      usage_(program, results),
      mapped_(program.vars.size(), kNoVar) {}

Graph Rewriter::Run() {
  Graph graph;
  Builder builder(graph.program, share_duplicates_);
  for (const InputSpec& input : old_.inputs) {
    if (usage_.IsLive(input.var)) Bind(input.var, builder.AddInput(input));
  }
  for (const StateSpec& state : old_.states) {
    if (usage_.IsLive(state.var)) Bind(state.var, builder.AddState(state));
  }
  VisitBlock(old_.ops, builder);
  KeepLabels(graph.program);
  graph.results = Map(results_);
  return graph;
}

bool Rewriter::Visit(const Op& /*op*/, Builder& /*builder*/) { return false; }

const Op* Rewriter::ProducedBy(Var var, std::string_view type) const {
  const Op* producer = old_.vars[var].producer;
  return producer != nullptr && producer->type() == type ? producer : nullptr;
}

Vars Rewriter::Map(Vars vars) const {
  for (Var& var : vars) var = Map(var);
  return vars;
}

void Rewriter::Bind(const Vars& old_vars, const Vars& new_vars) {
  for (size_t i = 0; i < old_vars.size(); ++i) Bind(old_vars[i], new_vars[i]);
}

void Rewriter::VisitBlock(const Ops& ops, Builder& builder) {
  for (const auto& op : ops) {
    if (!usage_.IsLive(*op) || Map(op->outputs.front()) != kNoVar) continue;
    builder.origin() = op->origin;
    if (op->loop) {
      CopyLoop(*op->loop, builder);
    } else if (!Visit(*op, builder)) {
      Bind(op->outputs, builder.EmitAll(op->type(), Map(op->inputs), op->attrs));
    }
  }
}

void Rewriter::CopyLoop(const Loop& loop, Builder& builder) {
  const Origin origin = builder.origin();
  LoopBuilder step(builder, 0, loop.reverse);
  step.UseTable(Map(loop.table));
  for (const auto& input : loop.step_inputs) {
    if (usage_.IsLive(input.inner)) Bind(input.inner, step.StepInput(Map(input.outer)));
  }
  for (const auto& input : loop.static_inputs) {
    if (usage_.IsLive(input.inner)) Bind(input.inner, step.StaticInput(Map(input.outer)));
  }
  for (const auto& memory : loop.memories) {
    if (usage_.IsLive(memory.inner)) Bind(memory.inner, step.Memory(Map(memory.initial)));
  }

  VisitBlock(loop.ops, step);

  builder.origin() = origin;
  for (const auto& memory : loop.memories) {
    if (!usage_.IsLive(memory.inner)) continue;
    step.UpdateMemory(Map(memory.inner), Map(memory.update));
    Bind(memory.final, step.Final(Map(memory.inner)));
  }
  for (const auto& output : loop.stacked) {
    if (usage_.IsLive(output.outer)) Bind(output.outer, step.Stack(Map(output.inner)));
  }
  for (const auto& sum : loop.sums) {
    if (!usage_.IsLive(sum.outer)) continue;
    Bind(sum.outer, step.Sum(Map(sum.inner), sum.like == kNoVar ? kNoVar : Map(sum.like)));
  }
  step.Finish();
}

void Rewriter::KeepLabels(Program& program) const {
  // Backwards, so that where two variables became one, the earlier one's name stays.
  for (auto var = static_cast<Var>(mapped_.size()); var-- > 0;) {
    if (Map(var) == kNoVar) continue;
    VarInfo& info = program.vars[Map(var)];
    if (info.producer == nullptr && info.block == kRootBlock) continue;
    info.name = old_.Name(var);
    if (old_.vars[var].symbols) info.symbols = old_.vars[var].symbols;
  }
}

}  // namespace lodrt
