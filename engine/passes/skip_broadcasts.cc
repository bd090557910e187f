// The pass that lets arithmetic read a small operand, rather than a copy spread to the full shape.
// The gradient of every sum along an axis starts with such a copy.
//   broadcast_to(g) * x  ->  g * x

#include "engine/passes/passes.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

class BroadcastSkipper final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  bool Visit(const Op& op, Builder& builder) override {
    if (!op.Is("mul") && !op.Is("add") && !op.Is("sub")) return false;
    for (size_t i = 0; i < 2; ++i) {
      const Op* spread = ProducedBy(op.inputs[i], "broadcast_to");
      const Shape& shape = old().Type(op.outputs[0]).shape;
      if (spread == nullptr || !old().Type(op.inputs[i]).has_rows() ||
          old().Type(spread->inputs[0]).width() != 1 || old().Type(op.inputs[1 - i]).shape != shape)
        continue;
      Vars inputs = op.inputs;
      inputs[i] = spread->inputs[0];
      Bind(op.outputs[0], builder.Emit(op.type(), Map(inputs)));
      return true;
    }
    return false;
  }
};

}  // namespace

void SkipBroadcasts(Graph& graph) { graph = BroadcastSkipper(graph).Run(); }

}  // namespace lodrt
