// pick:   the element of x's last axis that each id names. With log_softmax, this is cross entropy.
// unpick: its gradient, which puts each element of x at its id in a last axis of zeros.

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/indexing/pick_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

void InferPick(InferContext& ctx) {
  const Shape& shape = ctx.In(0).shape;
  LODRT_REQUIRE(!shape.empty() && Shape(shape.begin(), shape.end() - 1) == ctx.In(1).shape,
                "{} has the row shape {} and {} has {}. The scores need the labels' shape and one "
                "more axis, for the classes.",
                ctx.Describe(0), FormatShape(shape), ctx.Describe(1), FormatShape(ctx.In(1).shape));
  ctx.Output(ctx.In(0).dtype, ctx.In(1).shape);
}

void InferUnpick(InferContext& ctx) {
  Shape shape = ctx.In(0).shape;
  LODRT_REQUIRE(shape == ctx.In(1).shape, "{} and {} need one row shape.", ctx.Describe(0),
                ctx.Describe(1));
  shape.push_back(ctx.op().Int("classes"));
  ctx.Output(ctx.In(0).dtype, shape);
}

template <bool kPicks>
RowKernel MakeKernel(const KernelSpec& spec) {
  const int64_t count = spec.In(1).width();
  const int64_t classes = (kPicks ? spec.In(0) : spec.Out()).shape.back();
  const FaultSink faults = spec.device.Sink(spec.op, RaiseBadLabel);
  return VisitFloat(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [count, classes, faults, dtype = spec.In(1).dtype](const RowArgs& args) {
      ForRows(args.context, {args.rows * count, kPicks ? 1 : classes},
              kernels::Pick<T>{kPicks,
                               args.out[0].Row<T>(0),
                               args.in[0].Row<T>(0),
                               {args.in[1].data, dtype},
                               args.in[0].stride,
                               args.in[1].stride,
                               count,
                               classes,
                               faults});
    };
  });
}

void PickGradient(const GradContext& g) {
  const int64_t classes = g.InputType(0).shape.back();
  g.Add(0, [&] { return Grad(g).Apply("unpick", {In(g, 1)}, {{"classes", classes}}); });
}

void UnpickGradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g).Apply("pick", {In(g, 1)}); });
}

const auto kPick = DefineOp("pick")
                       .RowWise()
                       .Input("scores", kFloats)
                       .Input("labels", kIntegers)
                       .Infer(InferPick)
                       .Gradient(PickGradient)
                       .RowKernel(MakeKernel<true>);

const auto kUnpick = DefineOp("unpick")
                         .RowWise()
                         .Input("x", kFloats)
                         .Input("labels", kIntegers)
                         .Attr("classes", AttrKind::kInt)
                         .Infer(InferUnpick)
                         .Gradient(UnpickGradient)
                         .RowKernel(MakeKernel<false>);

}  // namespace
}  // namespace lodrt
