// window_pool:          for each channel, the maximum or the mean of each window within a row, with
//                       the attributes of sliding.h.
// sequence_window_pool: the same along sequences. It may take bounds, as sliding.h describes.
//                         [[1 5 2 3 9] [4]] by the max of 2, with stride 2 -> [[5 3] []]
// `kind` is max, mean, or mean_with_padding, for which padding counts as zeros. With `ceil_mode`,
// a last window may reach past the padding, if it starts before that.

#include <algorithm>
#include <array>

#include "operators/convolution/sliding.h"
#include "operators/convolution/window_pool_kernels.h"
#include "operators/expr.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

using Kind = kernels::WindowPoolKind;

Kind KindOf(const Op& op) {
  constexpr std::array<std::string_view, 3> kNames = {"max", "mean", "mean_with_padding"};
  const auto* found = std::ranges::find(kNames, op.String("kind"));
  LODRT_REQUIRE(found != kNames.end(), "there is no kind \"{}\". Use max or mean.",
                op.String("kind"));
  return static_cast<Kind>(found - kNames.begin());
}

VarType InferPooled(InferContext& ctx) {
  KindOf(ctx.op());
  const Sliding sliding = InferSliding(ctx);
  LODRT_REQUIRE(std::ranges::min(ctx.op().Ints("padding")) >= 0,
                "the padding is {}, but cannot be negative.",
                FormatShape(ctx.op().Ints("padding")));
  return sliding.Result(ctx.In(0), ctx.In(0).shape.back());
}

void InferGradient(InferContext& ctx) {
  const VarType pooled = InferPooled(ctx);
  LODRT_REQUIRE(ctx.In(1) == pooled && ctx.In(2) == pooled,
                "the pooled rows and their gradient must be {}.", pooled.ToString());
  ctx.Output(ctx.In(0));
}

struct Pool : Sliding {
  explicit Pool(const KernelSpec& spec)
      : Sliding(spec.op.attrs, spec.In(0).shape),
        kind(KindOf(spec.op)),
        dtype(spec.In(0).dtype),
        channels(spec.In(0).shape.back()) {}

  void Run(const RunContext& context, const kernels::Grid& grid, int64_t rows, View out,
           View x) const {
    VisitFloat(dtype, [&]<typename T>() {
      ForRows(context, {rows * grid.out_positions(), channels, 2 * grid.taps()},
              kernels::WindowPool<T>{grid, kind, channels, out.Row<T>(0), x.Row<T>(0)});
    });
  }

  // `in` are x, the pooled rows and their gradient.
  void RunGradient(const RunContext& context, const kernels::Grid& grid, int64_t rows, View out,
                   std::span<const View> in) const {
    VisitFloat(dtype, [&]<typename T>() {
      ForRows(context, {rows * grid.in_positions(), channels, 8 * grid.taps()},
              kernels::WindowPoolGradient<T>{grid, Reversed(grid), kind, channels, out.Row<T>(0),
                                             in[0].Row<T>(0), in[1].Row<T>(0), in[2].Row<T>(0)});
    });
  }

  Kind kind;
  DType dtype;
  int64_t channels;
};

RowKernel MakeWithinRows(const KernelSpec& spec) {
  return [pool = Pool(spec)](const RowArgs& args) {
    pool.Run(args.context, pool.grid(), args.rows * pool.images(), args.out[0], args.in[0]);
  };
}

RowKernel MakeGradientWithinRows(const KernelSpec& spec) {
  return [pool = Pool(spec)](const RowArgs& args) {
    pool.RunGradient(args.context, pool.grid(), args.rows * pool.images(), args.out[0], args.in);
  };
}

Kernel MakeAlongSequences(const KernelSpec& spec) {
  return [pool = Pool(spec)](const KernelArgs& args) {
    const SequenceGrid grid(args, pool, args.In(0), std::span(args.op.inputs).subspan(1));
    pool.Run(args.context, grid.grid(), grid.rows(),
             View::Of(args.Allocate(grid.rows(), grid.lod())), View::Of(args.In(0)));
  };
}

Kernel MakeGradientAlongSequences(const KernelSpec& spec) {
  return [pool = Pool(spec)](const KernelArgs& args) {
    const LoDTensor& x = args.In(0);
    const SequenceGrid grid(args, pool, x);
    LODRT_REQUIRE(args.In(1).lod() == grid.lod() && args.In(2).lod() == grid.lod(),
                  "the pooled rows are not those of \"{}\".", args.InputName(0));
    const std::array in = {View::Of(x), View::Of(args.In(1)), View::Of(args.In(2))};
    pool.RunGradient(args.context, grid.grid(), x.rows(),
                     View::Of(args.Allocate(x.rows(), x.lod())), in);
  };
}

void Gradient(const GradContext& g) {
  RefuseGradientWithBounds(g.op(), 1);
  g.Add(0, [&] { return In(g).Apply(g.op().type() + "_grad", {Out(g), Grad(g)}, g.op().attrs); });
}

DefineOp Define(const char* type, bool along_sequences) {
  return DefineSliding(type, along_sequences)
      .Attr("kind", AttrKind::kString)
      .Attr("ceil_mode", AttrKind::kInt)
      .Input("x", kFloats);
}

DefineOp DefinePool(const char* type, bool along_sequences) {
  return Define(type, along_sequences)
      .Infer([](InferContext& ctx) {
        ctx.Output(InferPooled(ctx));
        CheckBounds(ctx, 1);
      })
      .Gradient(Gradient);
}

DefineOp DefineGradient(const char* type, bool along_sequences) {
  return Define(type, along_sequences).Input("pooled").Input("gradient").Infer(InferGradient);
}

const std::array kPools = {
    DefinePool("window_pool", false).RowWise().RowKernel(MakeWithinRows),
    DefineGradient("window_pool_grad", false).RowWise().RowKernel(MakeGradientWithinRows),
    DefinePool("sequence_window_pool", true)
        .Input("bound", kIntegers | kOptional | kRepeated)
        .PlannedKernel(MakeAlongSequences),
    DefineGradient("sequence_window_pool_grad", true).PlannedKernel(MakeGradientAlongSequences),
};

const bool kAlongTime = DefineTimeDependence("sequence_window_pool", Sliding::AlongTime);

}  // namespace
}  // namespace lodrt
