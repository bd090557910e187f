#include "engine/pipeline.h"

#include <map>

#include "framework/ir/op_registry.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

std::map<PassId, Pass>& Passes() {
  static auto* const passes = new std::map<PassId, Pass>;
  return *passes;
}

class Expand final : public Rewriter {
  using Rewriter::Rewriter;

  bool Visit(const Op& op, Builder& builder) override {
    if (op.def->expand) Bind(op.outputs, op.def->expand(builder, op, Map(op.inputs)));
    return op.def->expand != nullptr;
  }
};

}  // namespace

bool RegisterPass(PassId id, Pass pass) { return Passes().emplace(id, std::move(pass)).second; }

void RunPass(PassId id, Graph& graph, const Device& device) { Passes().at(id)(graph, device); }

Graph RunPasses(const Graph& source, const Device& device, const Settings& settings,
                const std::function<void(Graph&)>& rewrite) {
  Graph graph = Expand(source.program, source.results, settings.optimize).Run();
  if (rewrite) rewrite(graph);
  if (!settings.optimize) return graph;
  for (const auto& [id, pass] : Passes()) pass(graph, device);
  return graph;
}

}  // namespace lodrt
