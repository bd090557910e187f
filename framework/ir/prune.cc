#include "framework/ir/prune.h"

#include "framework/ir/op_registry.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

class DropTrainingOps final : public Rewriter {
  using Rewriter::Rewriter;

  bool Visit(const Op& op, Builder& /*builder*/) override {
    if (op.def->training_only) Bind(op.outputs[0], Map(op.inputs[0]));
    return op.def->training_only;
  }
};

}  // namespace

Graph Prune(const Program& program, const Vars& results, bool training) {
  if (training) return Rewriter(program, results, false).Run();
  const Graph graph = DropTrainingOps(program, results, false).Run();
  return Rewriter(graph.program, graph.results, false).Run();
}

bool NeedsTraining(const Program& program, const Vars& results) {
  const Usage usage(program, results);
  bool training = false;
  ForEachOp(program.ops, [&](const Op& op) {
    training |= usage.IsLive(op) && (op.origin.is_gradient || op.def->op_class == OpClass::kUpdate);
  });
  return training;
}

}  // namespace lodrt
