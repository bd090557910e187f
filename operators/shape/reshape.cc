// Operators that lay the elements of a row out anew.
//   reshape:        another row shape of the same size. One size may be -1.
//   broadcast_to:   a row, repeated to fill a larger shape.
//   broadcast_rows: a rowless x, once for each row of `like`.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/math/elementwise.h"

namespace lodrt {
namespace {

void InferReshape(InferContext& ctx) {
  const Shape& asked = ctx.op().Ints("shape");
  Shape shape = asked;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  CheckShape(shape);
  if (open != shape.end() && NumElements(shape) > 0) *open = ctx.In(0).width() / NumElements(shape);
  LODRT_REQUIRE(NumElements(shape) == ctx.In(0).width(),
                "{} has the row shape {}, which does not fit {}. To move elements between rows, "
                "use sequence_reshape.",
                ctx.Describe(0), FormatShape(ctx.In(0).shape), FormatShape(asked));
  ctx.SetAttr("shape", shape);
  ctx.Output(ctx.In(0).dtype, shape);
}

void InferBroadcast(InferContext& ctx) {
  const Shape& shape = ctx.op().Ints("shape");
  LODRT_REQUIRE(BroadcastShapes(ctx.In(0).shape, shape) == shape,
                "{} has the row shape {}, which is larger than {}.", ctx.Describe(0),
                FormatShape(ctx.In(0).shape), FormatShape(shape));
  ctx.Output(ctx.In(0).dtype, shape);
}

RowKernel MakeCopy(const KernelSpec& spec) {
  const Shape& shape = spec.Out().shape;
  const Shape& source = spec.op.Is("reshape") ? shape : spec.In(0).shape;
  return MakeElementwise(Opcode::kCopy, spec.Out().dtype, Broadcast(shape, source, source), 0);
}

// Rows are shared. A rowless tensor is copied, since it may be state that an update will change.
void Reshape(const KernelArgs& args) {
  const LoDTensor x = args.In(0).WithShape(args.program.Type(args.op.outputs[0]).shape);
  args.Set(x.has_rows() ? x : args.context.device.Clone(x));
}

void ReshapeGradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g).Apply("reshape", {}, {{"shape", g.InputType(0).shape}}); });
}

void BroadcastGradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g); });
}

const auto kReshape = DefineOp("reshape")
                          .Moves()
                          .RowWise()
                          .Recomputed()
                          .Input("x")
                          .Attr("shape", AttrKind::kInts)
                          .Infer(InferReshape)
                          .Gradient(ReshapeGradient)
                          .RowKernel(MakeCopy)
                          .Kernel(Reshape);

const auto kBroadcastTo = DefineOp("broadcast_to")
                              .Moves()
                              .RowWise()
                              .Recomputed()
                              .Input("x")
                              .Attr("shape", AttrKind::kInts)
                              .Infer(InferBroadcast)
                              .Gradient(BroadcastGradient)
                              .RowKernel(MakeCopy);

const auto kBroadcastRows =
    DefineOp("broadcast_rows")
        .Moves()
        .RowWise()
        .Input("x", kRowlessOnly)
        .Input("like", kRowsOnly)
        .Infer([](InferContext& ctx) { ctx.Output(ctx.In(0).dtype, ctx.In(0).shape); })
        .Gradient(BroadcastGradient)
        .RowKernel(MakeCopy);

}  // namespace
}  // namespace lodrt
