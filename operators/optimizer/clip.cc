// Clipping by global norm, as a factor that the updates apply to their gradients.
//   squared_norm: the sum of the squares of a gradient, in float64.
//   clip_scale:   max_norm / max(norm, max_norm), where norm is the root of its inputs' sum.

#include <array>
#include <cmath>
#include <numeric>

#include "framework/op_registry.h"

namespace lodrt {
namespace {

template <typename T>
double SumSquares(const T* in, int64_t size) {
  // Separate totals, so that the additions do not wait for each other.
  constexpr int64_t kTotals = 8;
  std::array<double, kTotals> totals = {};
  int64_t at = 0;
  for (; at + kTotals <= size; at += kTotals) {
    for (int64_t i = 0; i < kTotals; ++i) totals[i] += double{in[at + i]} * in[at + i];
  }
  for (; at < size; ++at) totals[0] += double{in[at]} * in[at];
  return std::accumulate(totals.begin(), totals.end(), 0.0);
}

void SquaredNorm(const KernelArgs& args) {
  const auto* sparse = std::get_if<SparseRows>(&args.Get(0));
  const LoDTensor& x = sparse != nullptr ? sparse->rows : args.In(0);
  *args.Allocate(kRowless).data<double>() =
      VisitFloat(x.dtype(), [&]<typename T>() { return SumSquares(x.data<T>(), x.size()); });
}

void InferScale(InferContext& ctx) {
  const VarType scalar{DType::kFloat64};
  LODRT_REQUIRE(ctx.op().Float("max_norm") > 0, "the largest norm is {}, but must be positive.",
                ctx.op().Float("max_norm"));
  for (size_t i = 0; i < ctx.num_inputs(); ++i) {
    LODRT_REQUIRE(ctx.In(i) == scalar, "{} is not a squared norm.", ctx.Describe(i));
  }
  ctx.Output(scalar);
}

void ClipScale(const KernelArgs& args) {
  double total = 0;
  for (size_t i = 0; i < args.op.inputs.size(); ++i) total += *args.In(i).data<double>();
  LODRT_REQUIRE(std::isfinite(total),
                "the norm of the gradients is {}, so nothing was updated. Look for NaN or infinity "
                "in the feeds, or lower the learning rate.",
                std::isnan(total) ? "NaN" : "infinite");
  const double max_norm = args.op.Float("max_norm");
  *args.Allocate(kRowless).data<double>() = max_norm / std::max(std::sqrt(total), max_norm);
}

const auto kSquaredNorm = DefineOp("squared_norm")
                              .Input("gradient", kFloats | kRowlessOnly | kOrSparse)
                              .Infer([](InferContext& ctx) { ctx.Output(DType::kFloat64, {}); })
                              .Kernel(SquaredNorm);

const auto kClipScale = DefineOp("clip_scale")
                            .Input("squared_norms", kRepeated)
                            .Attr("max_norm", AttrKind::kFloat)
                            .Infer(InferScale)
                            .Kernel(ClipScale);

}  // namespace
}  // namespace lodrt
