// Reductions along one axis of a row.
//   reduce_sum, reduce_max: keep the axis, with size 1.
//   argmax:                 drops it. The first of equal values wins, and NaN beats a number.

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"
#include "operators/reduction/reduce_kernels.h"

namespace lodrt {
namespace {

using kernels::AxisResult;

RowKernel MakeKernel(const KernelSpec& spec, AxisResult result) {
  const AxisView view(spec.In(0).shape, spec.op.Int("axis"));
  return VisitNumber(spec.In(0).dtype, [&]<typename T>() -> RowKernel {
    return [view, result](const RowArgs& args) {
      ForRows(args.context,
              {args.rows * view.outer * view.inner, std::max<int64_t>(view.size, 1), 16},
              kernels::ReduceAxis<T>{result, args.out[0].data, args.in[0].Row<T>(0), view.size,
                                     view.inner});
    };
  });
}

int64_t NonEmptyAxis(InferContext& ctx) {
  const int64_t axis = ctx.Axis();
  LODRT_REQUIRE(ctx.In(0).shape[axis] > 0, "axis {} of {} is empty, so it has no largest element.",
                axis, ctx.Describe(0));
  return axis;
}

void KeepAxis(InferContext& ctx, int64_t axis) {
  Shape shape = ctx.In(0).shape;
  shape[axis] = 1;
  ctx.Output(ctx.In(0).dtype, shape);
}

void InferArgMax(InferContext& ctx) {
  Shape shape = ctx.In(0).shape;
  shape.erase(shape.begin() + NonEmptyAxis(ctx));
  ctx.Output(DType::kInt64, shape);
}

void SumGradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g).Apply("broadcast_to", {}, {{"shape", g.InputType(0).shape}}); });
}

// Equal maxima share the gradient.
void MaxGradient(const GradContext& g) {
  g.Add(0, [&] {
    const Expr is_max = In(g).Apply("is_equal", {Out(g)});
    return is_max * (Grad(g) / is_max.Sum(g.op().Int("axis")));
  });
}

DefineOp Reduction(const char* type, AxisResult result) {
  return DefineOp(type)
      .RowWise()
      .Input("x", kNumbers)
      .Attr("axis", AttrKind::kInt)
      .RowKernel([result](const KernelSpec& spec) { return MakeKernel(spec, result); });
}

const auto kReduceSum = Reduction("reduce_sum", AxisResult::kSum)
                            .Infer([](InferContext& ctx) { KeepAxis(ctx, ctx.Axis()); })
                            .Gradient(SumGradient);

const auto kReduceMax = Reduction("reduce_max", AxisResult::kMax)
                            .Infer([](InferContext& ctx) { KeepAxis(ctx, NonEmptyAxis(ctx)); })
                            .Gradient(MaxGradient);

const auto kArgMaxOp = Reduction("argmax", AxisResult::kArgMax).Infer(InferArgMax);

}  // namespace
}  // namespace lodrt
