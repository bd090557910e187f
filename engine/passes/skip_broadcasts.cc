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
    if (!op.Is("mul") && !op.Is("add") && !op.Is("sub") && !op.Is("div")) return false;
    const Shape& shape = old().Type(op.outputs[0]).shape;
    Vars inputs = op.inputs;
    for (size_t i = 0; i < 2; ++i) {
      while (const Op* spread = ProducedBy(inputs[i], "broadcast_to")) {
        const VarType& small = old().Type(spread->inputs[0]);
        if (!small.has_rows() ||
            BroadcastShapes(small.shape, old().Type(inputs[1 - i]).shape) != shape) {
          break;
        }
        inputs[i] = spread->inputs[0];
      }
    }
    if (inputs == op.inputs) return false;
    Bind(op.outputs[0], builder.Emit(op.type(), Map(inputs)));
    return true;
  }
};

}  // namespace

void SkipBroadcasts(Graph& graph) { graph = BroadcastSkipper(graph).Run(); }

}  // namespace lodrt
