// Folds a factor or a term for each channel, as batch normalisation has, into the convolution
// before it. The new weights depend on state alone, so they are computed once.
//   conv(x, W, b) * s + t  ->  conv(x, W * s, b * s + t)

#include <set>

#include "engine/passes/passes.h"
#include "framework/ir/rewriter.h"
#include "operators/convolution/convolution.h"

namespace lodrt {
namespace {

class ScaleFolder final : public Rewriter {
  using Rewriter::Rewriter;

  bool Visit(const Op& op, Builder& builder) override {
    if (IsConvolution(op)) convolved_.insert(op.outputs[0]);
    if (!op.Is("mul") && !op.Is("add")) return false;
    const size_t side = convolved_.contains(op.inputs[0]) ? 0 : 1;
    const Var result = op.inputs[side];
    const Var other = op.inputs[1 - side];
    if (!convolved_.contains(result) || usage().SoleReader(result) == nullptr ||
        old().Type(op.outputs[0]) != old().Type(result) || !IsPerChannel(other))
      return false;
    // In a step, the builder may have moved the convolution out of the loop.
    const Op* conv = builder.program().vars[Map(result)].producer;
    if (conv == nullptr || !IsConvolution(*conv)) return false;

    const Var line = builder.Emit("reshape", {Map(other)}, {{"shape", Shape{-1}}});
    Vars inputs = conv->inputs;
    if (op.Is("mul")) inputs[1] = builder.Emit("mul", {inputs[1], line});
    inputs[2] = builder.Emit(op.type(), {inputs[2], line});
    builder.origin() = conv->origin;
    Bind(op.outputs[0], builder.Emit(conv->type(), inputs, conv->attrs));
    convolved_.insert(op.outputs[0]);
    return true;
  }

  bool IsPerChannel(Var var) const {
    const VarType& type = old().Type(var);
    return old().IsShared(var) && (type.shape.empty() || type.shape.back() == type.width());
  }

  std::set<Var> convolved_;  // The old variables whose new ones a convolution makes.
};

}  // namespace

void FoldScales(Graph& graph) {
  if (HasConvolutions(graph.program)) graph = ScaleFolder(graph).Run();
}

}  // namespace lodrt
