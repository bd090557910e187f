// stop_gradient: x, which gradients take for a constant.

#include "framework/ir/op_registry.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

// A reshape moves no rows, but does copy a parameter, which an update may change.
Vars Expand(Builder& builder, const Op& /*op*/, const Vars& inputs) {
  return {builder.Emit("reshape", inputs, {{"shape", builder.Type(inputs[0]).shape}})};
}

const auto kStopGradient =
    DefineOp("stop_gradient")
        .Moves()
        .RowWise()
        .Recomputed()
        .Input("x")
        .Infer([](InferContext& ctx) { ctx.Output(ctx.In(0).dtype, ctx.In(0).shape); })
        .Expand(Expand)
        .Gradient([](const GradContext&) {});

}  // namespace
}  // namespace lodrt
