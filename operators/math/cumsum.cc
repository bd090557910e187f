// cumsum: running sums along an axis of the row or, with `reverse`, from its far end.
//   [1 2 3] -> [1 3 6], or [6 5 3]

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/math/cumsum_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) {
  ctx.Axis();
  ctx.Output(ctx.In(0).dtype, ctx.In(0).shape);
}

RowKernel MakeKernel(const KernelSpec& spec) {
  const AxisView view(spec.In(0).shape, spec.op.Int("axis"));
  return VisitNumber(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [view, reverse = spec.op.Int("reverse") != 0](const RowArgs& args) {
      ForRows(args.context, {args.rows * view.outer, view.inner, 16 * view.size},
              kernels::CumulativeSum<T>{args.out[0].Row<T>(0), args.in[0].Row<T>(0), view.size,
                                        view.inner, reverse});
    };
  });
}

void Gradient(const GradContext& g) {
  Attrs attrs = g.op().attrs;
  attrs["reverse"] = int64_t{g.op().Int("reverse") == 0};
  g.Add(0, [&] { return Grad(g).Apply("cumsum", {}, attrs); });
}

const auto kCumsum = DefineOp("cumsum")
                         .RowWise()
                         .Input("x", kNumbers)
                         .Attr("axis", AttrKind::kInt)
                         .Attr("reverse", AttrKind::kInt)
                         .Infer(Infer)
                         .Gradient(Gradient)
                         .RowKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
