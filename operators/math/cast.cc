// cast: x in another dtype. A float becomes an integer by dropping its fraction; one out of range
// gives the nearest integer there is, and NaN gives 0.

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/math/cast_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

RowKernel MakeKernel(const KernelSpec& spec) {
  return VisitDType(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [from = spec.In(0).dtype, width = spec.Out().width()](const RowArgs& args) {
      const int64_t size = args.rows * width;
      ForRows(args.context, {1, size},
              kernels::Cast<T>{args.out[0].Row<T>(0), args.in[0].data, from, size});
    };
  });
}

void Infer(InferContext& ctx) { ctx.Output(ParseDType(ctx.op().String("dtype")), ctx.In(0).shape); }

void Gradient(const GradContext& g) {
  const std::string dtype(DTypeName(g.InputType(0).dtype));
  g.Add(0, [&] { return Grad(g).Apply("cast", {}, {{"dtype", dtype}}); });
}

const auto kCast = DefineOp("cast")
                       .RowWise()
                       .Input("x")
                       .Attr("dtype", AttrKind::kString)
                       .Infer(Infer)
                       .Gradient(Gradient)
                       .RowKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
