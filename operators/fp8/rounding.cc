// What makes a `linear` an FP8 product. Values stay float32, so every pass and kernel applies:
//   fp8_product(linear(fp8_cast(x, sx), fp8_cast(w, sw)), sg)
//
// fp8_cast:    x * scale, rounded to `format`, times 1 / scale. The gradient passes as it is.
// fp8_product: x as it is, but its gradient is cast. So both products of the gradient are FP8 too.
// fp8_amax:    the largest magnitude along the last axis, which it drops. NaN counts as 0.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/fp8/rounding_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

void RequireFloat32(const InferContext& ctx) {
  if (ctx.In(0).dtype == DType::kFloat32) return;
  Fail(ErrorKind::kType, "{} is {}, but must hold float32. Cast it.", ctx.Describe(0),
       ctx.In(0).ToString());
}

void InferCast(InferContext& ctx) {
  RequireFloat32(ctx);
  ParseFp8Format(ctx.op().String("format"));
  LODRT_REQUIRE(ctx.In(1) == VarType{DType::kFloat32}, "{} is {}, but must be one float32.",
                ctx.Describe(1), ctx.In(1).ToString());
  ctx.Output(DType::kFloat32, ctx.In(0).shape);
}

RowKernel MakeCast(const KernelSpec& spec) {
  return [format = ParseFp8Format(spec.op.String("format")),
          width = spec.Out().width()](const RowArgs& args) {
    const int64_t size = args.rows * width;
    ForRows(args.context, {1, size},
            kernels::Fp8Round{args.out[0].Row<float>(0), args.in[0].Row<float>(0),
                              args.in[1].Row<float>(0), format, size});
  };
}

void ProductGradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g).Apply("fp8_cast", {In(g, 1)}, g.op().attrs); });
}

void InferAmax(InferContext& ctx) {
  RequireFloat32(ctx);
  Shape shape = ctx.In(0).shape;
  if (!shape.empty()) shape.pop_back();
  ctx.Output(DType::kFloat32, shape);
}

RowKernel MakeAmax(const KernelSpec& spec) {
  const int64_t size = spec.In(0).shape.empty() ? 1 : spec.In(0).shape.back();
  return [size, runs = spec.Out().width()](const RowArgs& args) {
    ForRows(args.context, {args.rows * runs, std::max<int64_t>(size, 1)},
            kernels::Fp8Amax{args.out[0].Row<float>(0), args.in[0].Row<float>(0), size});
  };
}

DefineOp DefineScaled(const char* type) {
  return DefineOp(type)
      .RowWise()
      .Input("x", kFloats)
      .Input("scale", kRowlessOnly)
      .Attr("format", AttrKind::kString)
      .Infer(InferCast);
}

// Recomputed, so that the product for the weights' gradient finds a cast before each operand.
const auto kCast = DefineScaled("fp8_cast")
                       .Recomputed()
                       .Gradient([](const GradContext& g) { g.Add(0, [&] { return Grad(g); }); })
                       .RowKernel(MakeCast);

const auto kProduct =
    DefineScaled("fp8_product")
        .TrainingOnly()
        .Gradient(ProductGradient)
        .Expand([](Builder&, const Op&, const Vars& inputs) { return Vars{inputs[0]}; });

const auto kAmax = DefineOp("fp8_amax")
                       .RowWise()
                       .Input("x", kFloats)
                       .Infer(InferAmax)
                       .Gradient([](const GradContext&) {})
                       .RowKernel(MakeAmax);

}  // namespace
}  // namespace lodrt
