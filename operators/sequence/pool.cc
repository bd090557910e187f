// sequence_pool: one row from all the rows under each sequence of a level; zeros if there are none.
//   sum of [[1 2] [] [3]] -> [3 0 3]
// `kind` is sum, mean, sqrt (the sum over the root of the length), max, min, first or last. A sum,
// max or min may have a row `init`, which enters once for each sequence, an empty one too.

#include <algorithm>
#include <array>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/expr.h"
#include "operators/primitives/segmented_reduce.h"
#include "operators/sequence/pool_kernels.h"

namespace lodrt {
namespace {

using Kind = kernels::PoolKind;

Kind KindOf(const Op& op) {
  constexpr std::array<std::string_view, 7> kNames = {"sum", "mean",  "sqrt", "max",
                                                      "min", "first", "last"};
  const auto* found = std::ranges::find(kNames, op.String("kind"));
  LODRT_REQUIRE(found != kNames.end(),
                "there is no kind \"{}\". Use sum, mean, sqrt, max, min, first or last.",
                op.String("kind"));
  return static_cast<Kind>(found - kNames.begin());
}

bool TakesAnEnd(const Op& op) { return KindOf(op) == Kind::kFirst || KindOf(op) == Kind::kLast; }

void TakeEnds(const RunContext& context, const LoDTensor& out, const LoDTensor& x,
              const Offsets& offsets, bool last) {
  Indices sequences;
  Indices rows;
  for (int64_t i = 0; i < out.rows(); ++i) {
    if (offsets[i] == offsets[i + 1]) continue;
    sequences.push_back(i);
    rows.push_back(last ? offsets[i + 1] - 1 : offsets[i]);
  }
  const DeviceIndex to(context.device, sequences);
  const DeviceIndex from(context.device, rows);
  const int64_t bytes = x.row_bytes();
  context.device.Zero(out.data(), out.bytes());
  MoveRows(context, out.data(), {bytes, to.data()}, x.data(), {bytes, from.data()}, to.size(),
           bytes);
}

Kernel MakePool(const KernelSpec& spec) {
  return [kind = KindOf(spec.op), level = spec.Out().depth](const KernelArgs& args) {
    const LoDTensor& x = args.In(0);
    const LoDTensor& out = args.Allocate(x.NumEntries(level), x.lod().Outer(level));
    const Offsets offsets = x.lod().RowOffsets(level);
    if (kind == Kind::kFirst || kind == Kind::kLast)
      return TakeEnds(args.context, out, x, offsets, kind == Kind::kLast);

    const DeviceIndex on_device(args.context.device, offsets);
    VisitNumber(x.dtype(), [&]<typename T>() {
      const T* init = args.op.inputs.size() > 1 ? args.In(1).data<T>() : nullptr;
      const auto pool = [&]<typename Op>(Op /*op*/) {
        SegmentedReduce(args.context, offsets, x.width(),
                        kernels::Pool<T, Op>{kind, out.data<T>(), x.data<T>(), init,
                                             on_device.data(), x.width()});
      };
      if (kind == Kind::kMax) return pool(reduce::maximum());
      if (kind == Kind::kMin) return pool(reduce::minimum());
      pool(reduce::plus());
    });
  };
}

// Of equal extremes, the first takes the gradient.
Kernel MakeGradient(const KernelSpec& spec) {
  return [kind = KindOf(spec.op), level = spec.In(1).depth](const KernelArgs& args) {
    const LoDTensor& x = args.In(0);
    const LoDTensor& pooled = args.In(1);
    LODRT_REQUIRE(x.lod().StartsWith(pooled.lod()) && pooled.lod() == args.In(2).lod(),
                  "the pooled rows are not those of \"{}\".", args.InputName(0));
    const LoDTensor& out = args.Allocate(x.rows(), x.lod());
    const Offsets offsets = x.lod().RowOffsets(level);
    const DeviceIndex on_device(args.context.device, offsets);
    VisitFloat(x.dtype(), [&]<typename T>() {
      LoDTensor extremes;
      if (kind == Kind::kMax || kind == Kind::kMin) {
        extremes = args.context.device.Empty(DType::kInt64, x.shape(), pooled.rows());
        SegmentedReduce(
            args.context, offsets, x.width(),
            kernels::FirstExtreme<T>{extremes.data<int64_t>(), x.data<T>(), pooled.data<T>(),
                                     on_device.data(), pooled.rows(), x.width()});
      }
      ForRows(args.context, {x.rows(), x.width(), 16},
              kernels::SpreadGradient<T>{kind, out.data<T>(), args.In(2).data<T>(),
                                         extremes.data<int64_t>(), on_device.data(), pooled.rows(),
                                         x.width()});
    });
  };
}

void InferPool(InferContext& ctx) {
  const Kind kind = KindOf(ctx.op());
  const int level = ctx.Level();
  if ((kind == Kind::kMean || kind == Kind::kSqrt) && !IsFloat(ctx.In(0).dtype)) {
    Fail(ErrorKind::kType, "{} holds integers, but the {} needs floats. Cast it.", ctx.Describe(0),
         ctx.op().String("kind"));
  }
  const bool takes_init = kind == Kind::kSum || kind == Kind::kMax || kind == Kind::kMin;
  LODRT_REQUIRE(ctx.num_inputs() == 1 || (takes_init && ctx.In(1).shape == ctx.In(0).shape),
                "only a sum, max or min takes an initial value, which needs the row shape of x.");
  ctx.Output(ctx.In(0).WithDepth(level));
}

void InferGradient(InferContext& ctx) {
  KindOf(ctx.op());
  const VarType pooled = ctx.In(0).WithDepth(ctx.Level());
  LODRT_REQUIRE(ctx.In(1) == pooled && ctx.In(2) == pooled,
                "the pooled rows and their gradient must be {}.", pooled.ToString());
  ctx.Output(ctx.In(0));
}

void Gradient(const GradContext& g) {
  g.Add(0, [&] {
    if (KindOf(g.op()) == Kind::kSum) return Grad(g).Apply("sequence_expand", {g.RowsOf(0)});
    return In(g).Apply("sequence_pool_grad", {Out(g), Grad(g)}, g.op().attrs);
  });
  if (g.op().inputs.size() == 1) return;
  // The initial value takes what no row did.
  g.Add(1, [&] {
    if (KindOf(g.op()) == Kind::kSum) return Grad(g);
    const Expr taken = In(g).Apply("sequence_pool_grad", {Out(g), Grad(g)}, g.op().attrs);
    return Grad(g) -
           taken.Apply("sequence_pool", {}, {{"kind", "sum"}, {"level", g.op().Int("level")}});
  });
}

const auto kPool = DefineOp("sequence_pool")
                       .Moves({0}, TakesAnEnd)
                       .Input("x", kNumbers)
                       .Input("init", kSameDType | kRowlessOnly | kOptional)
                       .Attr("kind", AttrKind::kString)
                       .Attr("level", AttrKind::kInt)
                       .Infer(InferPool)
                       .Gradient(Gradient)
                       .PlannedKernel(MakePool);

const auto kPoolGradient = DefineOp("sequence_pool_grad")
                               .Input("x", kFloats)
                               .Input("pooled")
                               .Input("gradient")
                               .Attr("kind", AttrKind::kString)
                               .Attr("level", AttrKind::kInt)
                               .Infer(InferGradient)
                               .PlannedKernel(MakeGradient);

const bool kAlongTime = DefineTimeDependence("sequence_pool", TimeDependence::Kind::kPool);

}  // namespace
}  // namespace lodrt
