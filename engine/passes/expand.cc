// Replaces each operator that stands for others, such as softmax, by those. It has no kernel of its
// own, so this happens whether or not the program is optimized.

#include "engine/passes/passes.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

class Expander final : public Rewriter {
  using Rewriter::Rewriter;

  bool Visit(const Op& op, Builder& builder) override {
    if (op.def->expand) Bind(op.outputs, op.def->expand(builder, op, Map(op.inputs)));
    return op.def->expand != nullptr;
  }
};

}  // namespace

void Expand(Graph& graph, bool optimizing) {
  graph = Expander(graph.program, graph.results, optimizing).Run();
}

}  // namespace lodrt
