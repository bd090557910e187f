// batch_max, batch_min: the extreme of every element of a batch, as a rowless number; 0 if there
// are none. NaN beats a number.

#include <array>

#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/segmented_reduce.h"
#include "operators/reduction/batch_extreme_kernels.h"

namespace lodrt {
namespace {

// Down the columns first, which reads whole vectors, and then across them.
template <typename Choice>
void Reduce(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const LoDTensor& out = args.Allocate(kRowless);
  if (x.bytes() == 0) return args.context.device.Zero(out.data(), out.bytes());
  const LoDTensor columns = args.context.device.Empty(x.dtype(), x.shape(), kRowless);
  VisitNumber(x.dtype(), [&]<typename T>() {
    const auto fold = [&](const LoDTensor& to, const LoDTensor& from, int64_t rows) {
      SegmentedReduce(args.context, std::array<int64_t, 2>{0, rows}, to.width(),
                      kernels::ColumnExtreme<T, Choice>{to.data<T>(), from.data<T>(), to.width()});
    };
    fold(columns, x, x.rows());
    fold(out, columns, x.width());
  });
}

// Equal extremes share the gradient.
void Gradient(const GradContext& g) {
  g.Add(0, [&] {
    const Expr wins = In(g).Apply("is_equal", {Out(g)});
    const Expr flat = wins.Apply("sum_rows").Apply("reshape", {}, {{"shape", Shape{-1}}});
    return wins * Grad(g) / flat.Sum(0).Apply("reshape", {}, {{"shape", Shape{}}});
  });
}

DefineOp Define(const char* type) {
  return DefineOp(type)
      .Input("x", kNumbers | kRowsOnly)
      .MixesSamples([](const Op&) { return true; })
      .Infer([](InferContext& ctx) { ctx.Output(VarType{ctx.In(0).dtype}); })
      .Gradient(Gradient);
}

const auto kBatchMax = Define("batch_max").Kernel(Reduce<reduce::maximum>);
const auto kBatchMin = Define("batch_min").Kernel(Reduce<reduce::minimum>);

}  // namespace
}  // namespace lodrt
