// Clipping. By norm, it is a factor that the updates apply to their gradients.
//   squared_norm:  the sum of the squares of a gradient, in float64.
//   clip_scale:    max_norm / max(norm, max_norm), where norm is the root of its inputs' sum.
//   clip_gradient: each element within [min, max]. NaN stays, and absent rows stay absent.

#include <algorithm>
#include <array>
#include <limits>

#include "framework/ir/op_registry.h"
#include "operators/optimizer/clip_kernels.h"
#include "operators/primitives/segmented_reduce.h"
#include "operators/reduction/reduce_kernels.h"

namespace lodrt {
namespace {

void SquaredNorm(const KernelArgs& args) {
  const auto* sparse = std::get_if<SparseRows>(&args.Get(0));
  const LoDTensor& x = sparse != nullptr ? sparse->rows : args.In(0);
  VisitFloat(x.dtype(), [&]<typename T>() {
    constexpr int64_t kColumns = kernels::SquaresByColumn<T>::kColumns;
    const LoDTensor totals = args.context.device.Empty(DType::kFloat64, {}, kColumns);
    SegmentedReduce(args.context, std::array<int64_t, 2>{0, x.size() / kColumns}, kColumns,
                    kernels::SquaresByColumn<T>{totals.data<double>(), x.data<T>(), x.size()});
    ForRows(args.context, {1, kColumns},
            kernels::ReduceAxis<double>{kernels::AxisResult::kSum, args.Allocate(kRowless).data(),
                                        totals.data<double>(), kColumns, 1});
  });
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

[[noreturn]] void RaiseBadNorm(int64_t is_nan, int64_t /*unused*/) {
  Fail(ErrorKind::kValue,
       "the norm of the gradients is {}, so nothing was updated. Look for NaN or infinity in the "
       "feeds, or lower the learning rate.",
       is_nan != 0 ? "NaN" : "infinite");
}

void ClipScale(const KernelArgs& args) {
  const Device& device = args.context.device;
  const LoDTensor norms = device.Empty(DType::kFloat64, {}, std::ssize(args.op.inputs));
  for (int64_t i = 0; i < norms.rows(); ++i) {
    device.Copy(norms.data() + i * norms.row_bytes(), args.In(i).data(), norms.row_bytes());
  }
  ForRows(
      args.context, {1, 1},
      kernels::ClipScale{args.Allocate(kRowless).data<double>(), norms.data<double>(), norms.rows(),
                         args.op.Float("max_norm"), device.Sink(args.op, RaiseBadNorm)});
}

void InferClipped(InferContext& ctx) {
  LODRT_REQUIRE(ctx.op().Float("min") <= ctx.op().Float("max"),
                "min is {}, above max, which is {}.", ctx.op().Float("min"), ctx.op().Float("max"));
  ctx.Output(ctx.In(0));
}

void ClipGradient(const KernelArgs& args) {
  const auto* sparse = std::get_if<SparseRows>(&args.Get(0));
  const LoDTensor& x = sparse != nullptr ? sparse->rows : args.In(0);
  const LoDTensor out = x.WithBuffer(args.context.device.pool().Allocate(x.bytes()));
  VisitFloat(x.dtype(), [&]<typename T>() {
    const auto bound = [&](const char* name) {
      constexpr double kLargest = std::numeric_limits<T>::max();
      return static_cast<T>(std::clamp(args.op.Float(name), -kLargest, kLargest));
    };
    ForRows(
        args.context, {1, x.size()},
        kernels::ClipElements<T>{out.data<T>(), x.data<T>(), x.size(), bound("min"), bound("max")});
  });
  args.Set(sparse != nullptr ? Value(SparseRows{sparse->ids, out}) : Value(out));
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

const auto kClipGradient = DefineOp("clip_gradient")
                               .Input("gradient", kFloats | kRowlessOnly | kOrSparse)
                               .Attr("min", AttrKind::kFloat)
                               .Attr("max", AttrKind::kFloat)
                               .Infer(InferClipped)
                               .Kernel(ClipGradient);

}  // namespace
}  // namespace lodrt
