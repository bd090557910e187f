// The operators of a device with FP8 units, which place_fp8.cc emits. Codes are bytes, and so have
// the dtype bool. Each product has the two formats, and takes the inverses of the two scales.
//
// fp8_encode:    the codes of x * scale, with the last axis padded to what the units take.
// fp8_linear:    x[..., k] times the transpose of the rowless weights[n, k].
// fp8_outer_sum: outer_sum of x and y, without their padding.

#include "framework/ir/op_registry.h"
#include "operators/fp8/codes_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

void InferEncode(InferContext& ctx) {
  Shape shape = ctx.In(0).shape;
  shape.back() = RoundUp(shape.back(), kernels::kFp8Run);
  ctx.Output(DType::kBool, shape);
}

RowKernel MakeEncode(const KernelSpec& spec) {
  return [format = ParseFp8Format(spec.op.String("format")), size = spec.In(0).shape.back(),
          out = AxisView(spec.Out().shape, std::ssize(spec.Out().shape) - 1)](const RowArgs& args) {
    ForRows(args.context, {args.rows * out.outer, out.size},
            kernels::Fp8Encode{args.out[0].Row<uint8_t>(0), args.in[0].Row<float>(0),
                               args.in[1].Row<float>(0), format, size, out.size});
  };
}

void InferLinear(InferContext& ctx) {
  Shape shape = ctx.In(0).shape;
  shape.back() = ctx.In(1).shape.front();
  ctx.Output(DType::kFloat32, shape);
}

DefineOp DefineProduct(const char* type, ProductKind::Form form) {
  return DefineOp(type)
      .Internal()
      .Product({form, ProductKind::Format::kFp8})
      .Input("x")
      .Input("y")
      .Input("x_factor")
      .Input("y_factor")
      .Attr("x_format", AttrKind::kString)
      .Attr("y_format", AttrKind::kString);
}

const auto kEncode = DefineOp("fp8_encode")
                         .Internal()
                         .RowWise()
                         .Input("x")
                         .Input("scale")
                         .Attr("format", AttrKind::kString)
                         .Infer(InferEncode)
                         .RowKernel(MakeEncode);

const auto kLinear = DefineProduct("fp8_linear", ProductKind::Form::kLinear).Infer(InferLinear);

const auto kOuterSum =
    DefineProduct("fp8_outer_sum", ProductKind::Form::kOuterSum)
        .Attr("shape", AttrKind::kInts)
        .Infer([](InferContext& ctx) { ctx.Output(DType::kFloat32, ctx.op().Ints("shape")); });

}  // namespace
}  // namespace lodrt
