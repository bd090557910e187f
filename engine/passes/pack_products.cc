// Puts every float32 `linear` on the CPU's packed product.
//   linear(x, W)  ->  packed_linear(x, pack_weights(W))

#include "engine/pipeline.h"
#include "framework/ir/rewriter.h"
#include "operators/products/product_shape.h"

namespace lodrt {
namespace {

class PackProducts final : public Rewriter {
  using Rewriter::Rewriter;

  bool Visit(const Op& op, Builder& builder) override {
    const VarType& out = old().Type(op.outputs[0]);
    if (!op.Is("linear") || !HasTunedProduct(out.dtype)) return false;
    Vars inputs = Map(op.inputs);
    inputs[1] = builder.Emit("pack_weights", {inputs[1]}, op.attrs);
    Bind(op.outputs[0], builder.Emit("packed_linear", inputs, {{"shape", out.shape}}));
    return true;
  }
};

const bool kRegistered =
    RegisterPass(PassId::kPackProducts, [](Graph& graph, const Device& device) {
      if (device.kind() == DeviceKind::kCpu) graph = PackProducts(graph).Run();
    });

}  // namespace
}  // namespace lodrt
