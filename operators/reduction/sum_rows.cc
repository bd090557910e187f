// Sums over all the rows of a batch, which give a rowless result.
//   sum_rows:  the rows themselves.
//   row_count: 1 for each, in the dtype of x.

#include <array>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/segmented_reduce.h"
#include "operators/reduction/sum_rows_kernels.h"

namespace lodrt {
namespace {

RowKernel MakeSum(const KernelSpec& spec) {
  return VisitNumber(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [width = spec.Out().width()](const RowArgs& args) {
      SegmentedReduce(args.context, std::array<int64_t, 2>{0, args.rows}, width,
                      kernels::RowSum<T>{args.out[0].Row<T>(0), args.in[0].Row<T>(0), width});
    };
  });
}

RowKernel MakeCount(const KernelSpec& spec) {
  return VisitFloat(spec.Out().dtype, []<typename T>() -> RowKernel {
    return [](const RowArgs& args) {
      ForRows(args.context, {1, 1},
              kernels::AddNumber<T>{args.out[0].Row<T>(0), static_cast<T>(args.rows)});
    };
  });
}

void SumGradient(const GradContext& g) {
  g.Add(0, [&] {
    return g.InputType(0).has_rows() ? Grad(g).Apply("broadcast_rows", {g.RowsOf(0)}) : Grad(g);
  });
}

const auto kSumRows =
    DefineOp("sum_rows")
        .RowSum()
        .Input("x", kNumbers)
        .Infer([](InferContext& ctx) { ctx.Output(ctx.In(0).dtype, ctx.In(0).shape); })
        .Gradient(SumGradient)
        .RowKernel(MakeSum);

const auto kRowCount = DefineOp("row_count")
                           .RowSum()
                           .Input("x", kFloats)
                           .Infer([](InferContext& ctx) { ctx.Output(ctx.In(0).dtype, {}); })
                           .Gradient([](const GradContext&) {})
                           .RowKernel(MakeCount);

}  // namespace
}  // namespace lodrt
