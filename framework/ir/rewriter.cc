#include "framework/ir/rewriter.h"

namespace lodrt {

Rewriter::Rewriter(const Program& program, const Vars& results, bool optimizing)
    : Copier(program),
      old_(program),
      results_(results),
      optimizing_(optimizing),
      usage_(program, results) {}

Graph Rewriter::Run() {
  Graph graph;
  Builder builder(graph.program,
                  optimizing_ ? Builder::Mode::kOptimizing : Builder::Mode::kRuntime);
  for (const InputSpec& input : old_.inputs) {
    if (usage_.IsLive(input.var)) Bind(input.var, builder.AddInput(input));
  }
  for (const StateSpec& state : old_.states) {
    if (usage_.IsLive(state.var)) Bind(state.var, builder.AddState(state));
  }
  Copy(old_.ops, builder);
  KeepLabels(graph.program);
  graph.results = Map(results_);
  return graph;
}

const Op* Rewriter::ProducedBy(Var var, std::string_view type) const {
  const Op* producer = old_.vars[var].producer;
  return producer != nullptr && producer->Is(type) ? producer : nullptr;
}

void Rewriter::KeepLabels(Program& program) const {
  Editor editor(program);
  // Backwards, so that where two variables became one, the earlier one's name stays.
  for (auto var = static_cast<Var>(old_.vars.size()); var-- > 0;) {
    if (Map(var) == kNoVar) continue;
    const VarInfo& info = program.vars[Map(var)];
    if (info.producer == nullptr && info.block == kRootBlock) continue;
    editor.Rename(Map(var), old_.Name(var));
    if (old_.vars[var].symbols) editor.SetSymbols(Map(var), old_.vars[var].symbols);
  }
}

}  // namespace lodrt
