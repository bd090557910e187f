// Puts every float32 convolution on the CPU's tuned kernels.
//   conv(x, W, b)  ->  packed_conv(x, pack_filters(W, b))

#include "engine/passes/passes.h"
#include "framework/ir/rewriter.h"
#include "operators/convolution/convolution.h"
#include "operators/products/product_shape.h"

namespace lodrt {
namespace {

class ConvolutionPacker final : public Rewriter {
  using Rewriter::Rewriter;

  bool Visit(const Op& op, Builder& builder) override {
    const VarType& result = old().Type(op.outputs[0]);
    if (!IsConvolution(op) || !HasTunedProduct(result.dtype)) return false;
    Vars inputs = Map(op.inputs);
    inputs[1] =
        builder.Emit("pack_filters", {inputs[1], inputs[2]}, {{"groups", op.Int("groups")}});
    inputs.erase(inputs.begin() + 2);
    Attrs attrs = op.attrs;
    attrs["shape"] = result.shape;
    attrs["depth"] = int64_t{result.depth};
    Bind(op.outputs[0],
         builder.Emit(op.Is("conv") ? "packed_conv" : "packed_sequence_conv", inputs, attrs));
    return true;
  }
};

}  // namespace

void PackConvolutions(Graph& graph) {
  if (HasConvolutions(graph.program)) graph = ConvolutionPacker(graph).Run();
}

}  // namespace lodrt
