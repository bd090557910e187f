// Sums over all the rows of a batch, which give a rowless result.
//   sum_rows:  the rows themselves.
//   row_count: 1 for each, in the dtype of x.

#include <algorithm>
#include <array>

#include "framework/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/scalar_math.h"

namespace lodrt {
namespace {

// Adds columns [first, first + count) of all rows to the output. Floats are added in runs, whose
// sums meet in double precision, so that a million rows lose no more than a hundred do.
template <typename T, int64_t kColumns>
void SumColumns(const RowArgs& args, int64_t first, int64_t count) {
  constexpr int64_t kRunRows = 64;
  std::array<std::conditional_t<std::is_integral_v<T>, T, double>, kColumns> total;
  std::array<T, kColumns> run;
  T* out = args.out[0].Row<T>(0) + first;
  std::copy_n(out, count, total.begin());
  for (int64_t begin = 0; begin < args.rows; begin += kRunRows) {
    std::fill_n(run.begin(), count, 0);
    for (int64_t row = begin; row < std::min(args.rows, begin + kRunRows); ++row) {
      const T* in = args.in[0].Row<T>(row) + first;
      for (int64_t i = 0; i < count; ++i) run[i] = scalar_math::Add(run[i], in[i]);
    }
    for (int64_t i = 0; i < count; ++i) total[i] = scalar_math::Add(total[i], run[i]);
  }
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(total[i]);
}

RowKernel MakeSum(const KernelSpec& spec) {
  return VisitNumber(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [width = spec.Out().width()](const RowArgs& args) {
      constexpr int64_t kColumns = 512;
      args.context.ParallelFor(width, args.rows, [&](int64_t begin, int64_t end) {
        for (; begin < end; begin += kColumns) {
          SumColumns<T, kColumns>(args, begin, std::min(kColumns, end - begin));
        }
      });
    };
  });
}

RowKernel MakeCount(const KernelSpec& spec) {
  return VisitFloat(spec.Out().dtype, []<typename T>() -> RowKernel {
    return [](const RowArgs& args) { *args.out[0].Row<T>(0) += static_cast<T>(args.rows); };
  });
}

void SumGradient(const GradContext& g) {
  g.Add(0, [&] {
    return g.InputType(0).has_rows() ? Grad(g).Apply("broadcast_rows", {In(g)}) : Grad(g);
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
