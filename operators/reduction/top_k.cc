// top_k: the k largest elements along an axis of the row, best first, and their int64 positions.
// As in argmax, the first of equal values wins, and NaN beats a number.
//   k = 3 of [1 5 5 7] -> [7 5 5] and [3 1 2]

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"
#include "operators/reduction/top_k_kernels.h"

namespace lodrt {
namespace {

// One for each lane of a team.
int64_t Stripes(DeviceKind device, int64_t size) {
  return device == DeviceKind::kCpu ? 1 : std::clamp<int64_t>(size / 4, 1, 256);
}

RowKernel MakeKernel(const KernelSpec& spec) {
  const AxisView view(spec.In(0).shape, spec.op.Int("axis"));
  const int64_t k = spec.op.Int("k");
  const int64_t stripes = Stripes(spec.device.kind(), view.size);
  return VisitNumber(spec.In(0).dtype, [&]<typename T>() -> RowKernel {
    return [view, k, stripes](const RowArgs& args) {
      const kernels::TopK<T> kernel{args.out[0].Row<T>(0),
                                    args.out[1].Row<int64_t>(0),
                                    args.in[0].Row<T>(0),
                                    view.size,
                                    view.inner,
                                    k,
                                    stripes};
      ForRows(args.context,
              {args.rows * view.outer * view.inner, view.size, 16, kernel.scratch_bytes()}, kernel);
    };
  });
}

void Infer(InferContext& ctx) {
  const int64_t axis = ctx.Axis();
  const int64_t k = ctx.op().Int("k");
  Shape shape = ctx.In(0).shape;
  LODRT_REQUIRE(k >= 1 && k <= shape[axis],
                "k is {}, but must be from 1 to {}, the size of axis {} of {}.", k, shape[axis],
                axis, ctx.Describe(0));
  shape[axis] = k;
  ctx.Output(ctx.In(0).dtype, shape);
  ctx.Output(DType::kInt64, shape);
}

void Gradient(const GradContext& g) {
  const int64_t axis = g.op().Int("axis");
  g.Add(0, [&] {
    return Grad(g).Apply("add_along_axis", {Out(g, 1)},
                         {{"axis", axis}, {"size", g.InputType(0).shape[axis]}});
  });
}

const auto kTopK = DefineOp("top_k")
                       .RowWise()
                       .Input("x", kNumbers)
                       .Attr("axis", AttrKind::kInt)
                       .Attr("k", AttrKind::kInt)
                       .Infer(Infer)
                       .Gradient(Gradient)
                       .RowKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
