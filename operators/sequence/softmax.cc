// sequence_softmax: for each column, the softmax over all the rows under each sequence of a level.
//   [[0 0] [] [1000]] -> [[0.5 0.5] [] [1]]

#include "framework/ir/op_registry.h"
#include "operators/expr.h"

namespace lodrt {
namespace {

// The pool of each sequence, at each of its rows.
Expr Pooled(const Expr& x, const char* kind, const Op& op) {
  return x.Apply("sequence_pool", {}, {{"kind", kind}, {"level", op.Int("level")}})
      .Apply("sequence_expand", {x});
}

Vars Expand(Builder& builder, const Op& op, const Vars& inputs) {
  const Expr x(builder, inputs[0]);
  const Expr powers = (x - Pooled(x, "max", op)).Apply("exp");
  return {powers / Pooled(powers, "sum", op)};
}

void Gradient(const GradContext& g) {
  g.Add(0, [&] { return Out(g) * (Grad(g) - Pooled(Grad(g) * Out(g), "sum", g.op())); });
}

void Infer(InferContext& ctx) {
  ctx.Level();
  ctx.Output(ctx.In(0));
}

const auto kSoftmax = DefineOp("sequence_softmax")
                          .Input("x", kFloats)
                          .Attr("level", AttrKind::kInt)
                          .Infer(Infer)
                          .Expand(Expand)
                          .Gradient(Gradient);

}  // namespace
}  // namespace lodrt
