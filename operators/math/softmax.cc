// softmax and log_softmax along an axis of the row. They stand for simpler operators, which fuse
// with their neighbours, and have a shorter gradient than those would.

#include "framework/ir/op_registry.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

// With the largest score at 0, no exponential overflows.
Expr Shifted(Builder& builder, const Op& op, const Vars& inputs) {
  const Expr x(builder, inputs[0]);
  return x - x.Apply("reduce_max", {}, op.attrs);
}

Vars ExpandSoftmax(Builder& builder, const Op& op, const Vars& inputs) {
  const Expr powers = Shifted(builder, op, inputs).Apply("exp");
  return {powers / powers.Sum(op.Int("axis"))};
}

Vars ExpandLogSoftmax(Builder& builder, const Op& op, const Vars& inputs) {
  const Expr shifted = Shifted(builder, op, inputs);
  return {shifted - shifted.Apply("exp").Sum(op.Int("axis")).Apply("log")};
}

void SoftmaxGradient(const GradContext& g) {
  g.Add(0, [&] { return Out(g) * (Grad(g) - (Grad(g) * Out(g)).Sum(g.op().Int("axis"))); });
}

void LogSoftmaxGradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g) - Out(g).Apply("exp") * Grad(g).Sum(g.op().Int("axis")); });
}

void Infer(InferContext& ctx) {
  const int64_t axis = ctx.Axis();
  LODRT_REQUIRE(ctx.In(0).shape[axis] > 0, "axis {} of {} is empty.", axis, ctx.Describe(0));
  ctx.Output(ctx.In(0).dtype, ctx.In(0).shape);
}

DefineOp Define(const char* type) {
  return DefineOp(type).RowWise().Input("x", kFloats).Attr("axis", AttrKind::kInt).Infer(Infer);
}

const auto kSoftmax = Define("softmax").Expand(ExpandSoftmax).Gradient(SoftmaxGradient);
const auto kLogSoftmax =
    Define("log_softmax").Expand(ExpandLogSoftmax).Gradient(LogSoftmaxGradient);

}  // namespace
}  // namespace lodrt
