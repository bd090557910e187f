// The operators of primitives/elementwise_table.h. Row shapes broadcast as in NumPy, and a rowless
// input applies to every row.

#include "operators/math/elementwise.h"

#include "framework/ir/op_registry.h"
#include "operators/primitives/elementwise_kernels.h"
#include "operators/primitives/launch.h"

namespace lodrt {

RowKernel MakeElementwise(Opcode opcode, DType dtype, const Broadcast& layout, size_t second) {
  return VisitDType(dtype, [&]<typename T>() -> RowKernel {
    return [=](const RowArgs& args) {
      const View& a = args.in[0];
      const View& b = args.in[second];
      ForRows(args.context, {args.rows * layout.runs(), layout.run_length(), 16},
              kernels::Elementwise<T>{opcode, args.out[0].Row<T>(0), a.Row<T>(0), b.Row<T>(0),
                                      a.stride, b.stride, layout});
    };
  });
}

namespace {

void Infer(InferContext& ctx) {
  ctx.Output(ctx.In(0).dtype, BroadcastShapes(ctx.In(0).shape, ctx.In(ctx.num_inputs() - 1).shape));
}

DefineOp Define(const char* type, int inputs, unsigned accepts, Opcode opcode) {
  const auto make_kernel = [opcode, last = inputs - 1](const KernelSpec& spec) {
    const Broadcast layout(spec.Out().shape, spec.In(0).shape, spec.In(last).shape);
    return MakeElementwise(opcode, spec.Out().dtype, layout, last);
  };
  DefineOp op = DefineOp(type).RowWise().Input("x", accepts).Infer(Infer).RowKernel(make_kernel);
  return inputs == 1 ? op : op.Input("y", accepts | kSameDType);
}

#define LODRT_DEFINE_ELEMENTWISE(name, inputs, accepts, formula) \
  const auto kOp_##name = Define(#name, inputs, accepts, Opcode::k_##name);
LODRT_ELEMENTWISE_FUNCTIONS(LODRT_DEFINE_ELEMENTWISE)
#undef LODRT_DEFINE_ELEMENTWISE

}  // namespace
}  // namespace lodrt
