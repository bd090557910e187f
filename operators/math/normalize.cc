// normalize: the core of layer norm. Over the last axis, its outputs are (x - mean) * scale and
// scale = 1 / sqrt(variance + epsilon). The gradient needs those two and not x.

#include "framework/ir/op_registry.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) {
  Shape shape = ctx.In(0).shape;
  LODRT_REQUIRE(!shape.empty(), "{} has one number in a row, and so no axis to normalize.",
                ctx.Describe(0));
  LODRT_REQUIRE(ctx.op().Float("epsilon") >= 0, "epsilon is {}, but cannot be negative.",
                ctx.op().Float("epsilon"));
  ctx.Output(ctx.In(0).dtype, shape);
  shape.back() = 1;
  ctx.Output(ctx.In(0).dtype, shape);
}

Vars Expand(Builder& builder, const Op& op, const Vars& inputs) {
  const Expr x(builder, inputs[0]);
  const Expr centred = x - x.Mean(-1);
  const Expr scale =
      ((centred * centred).Mean(-1) + x.Constant(op.Float("epsilon"))).Apply("rsqrt");
  return {centred * scale, scale};
}

void Gradient(const GradContext& g) {
  const Expr y = Out(g, 0);
  const Expr scale = Out(g, 1);
  if (g.Grad(0) != kNoVar) {
    g.Add(0, [&] { return scale * (Grad(g) - Grad(g).Mean(-1) - y * (Grad(g) * y).Mean(-1)); });
  }
  if (g.Grad(1) != kNoVar) {
    const auto size = static_cast<double>(y.type().shape.back());
    g.Add(0, [&] { return y * (Grad(g, 1) * scale * scale / y.Constant(-size)); });
  }
}

const auto kNormalize = DefineOp("normalize")
                            .RowWise()
                            .Input("x", kFloats)
                            .Attr("epsilon", AttrKind::kFloat)
                            .Infer(Infer)
                            .Expand(Expand)
                            .Gradient(Gradient);

}  // namespace
}  // namespace lodrt
