// transpose: reorders the axes of a row. Axis i of the output is axis axes[i] of x.

#include <algorithm>
#include <numeric>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"
#include "operators/shape/transpose_kernels.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) {
  const auto& axes = ctx.op().Ints("axes");
  const Shape& in = ctx.In(0).shape;
  std::vector<int64_t> every_axis(in.size());
  std::iota(every_axis.begin(), every_axis.end(), 0);
  LODRT_REQUIRE(std::ranges::is_permutation(axes, every_axis),
                "axes is {}, but must name each axis of {} once. Its row shape is {}.",
                FormatShape(axes), ctx.Describe(0), FormatShape(in));
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(in[axis]);
  ctx.Output(ctx.In(0).dtype, shape);
}

RowKernel MakeKernel(const KernelSpec& spec) {
  return VisitDType(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    const int64_t width = spec.Out().width();
    kernels::Transpose<T> layout{nullptr, nullptr, 1, {}, {width}};
    for (const int64_t axis : spec.op.Ints("axes")) {
      const AxisView view(spec.In(0).shape, axis);
      layout.sizes[layout.rank] = view.size;
      layout.strides[layout.rank++] = view.inner;
    }
    return [layout, width](const RowArgs& args) {
      if (width == 0 || args.rows == 0) return;
      kernels::Transpose<T> kernel = layout;
      kernel.out = args.out[0].Row<T>(0);
      kernel.in = args.in[0].Row<T>(0);
      kernel.sizes[0] = args.rows;
      const int64_t run = kernel.sizes[kernel.rank - 1];
      ForRows(args.context, {args.rows * width / run, run, 16}, kernel);
    };
  });
}

void Gradient(const GradContext& g) {
  const auto& axes = g.op().Ints("axes");
  std::vector<int64_t> inverse(axes.size());
  for (int64_t i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
  g.Add(0, [&] { return Grad(g).Apply("transpose", {}, {{"axes", inverse}}); });
}

const auto kTranspose = DefineOp("transpose")
                            .Moves()
                            .RowWise()
                            .Input("x")
                            .Attr("axes", AttrKind::kInts)
                            .Infer(Infer)
                            .Gradient(Gradient)
                            .RowKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
