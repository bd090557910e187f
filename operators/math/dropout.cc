// row_keys: an int64 for each row that names its place in the batch (Builder::RowKeys).
// dropout:  zeroes each element with probability `rate`, and scales the rest to keep the mean.
//
// The mask is a function of the seed, the update count, the operator's salt, the row's key and the
// column. So the gradient draws it again, and nothing is saved.

#include <numeric>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/expr.h"
#include "operators/math/dropout_kernels.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"

namespace lodrt {
namespace {

void InferKeys(InferContext& ctx) {
  const VarType& like = ctx.In(0);
  LODRT_REQUIRE(ctx.num_inputs() == 1 || ctx.In(1) == (VarType{DType::kInt64, {}, 0}),
                "{} must have one int64 for each sample.", ctx.Describe(1));
  ctx.Output({DType::kInt64, {}, like.is_tensor() ? like.depth : like.depth + 1});
}

void MakeKeys(const KernelArgs& args) {
  const auto* table = std::get_if<RankTablePtr>(&args.Get(0));
  const LoD& lod = table != nullptr ? (*table)->lod() : args.In(0).lod();
  const Device& device = args.context.device;
  LoDTensor keys = args.op.inputs.size() > 1 ? args.In(1) : LoDTensor();
  const auto descend = [&](const Offsets& offsets, bool shared, LoD levels) {
    const LoDTensor finer = device.Empty(DType::kInt64, {}, offsets.back(), std::move(levels));
    const DeviceIndex on_device(device, offsets);
    const int64_t count = std::ssize(offsets) - 1;
    ForRows(args.context, {count, 1 + offsets.back() / std::max<int64_t>(count, 1), 256},
            kernels::DeriveKeys{finer.data<uint64_t>(), keys.data<uint64_t>(), on_device.data(),
                                shared});
    keys = finer;
  };
  if (lod.depth() == 0) {
    Offsets one_each(args.In(0).rows() + 1);
    std::iota(one_each.begin(), one_each.end(), 0);
    descend(one_each, true, {});
  }
  for (int level = 0; level < lod.depth(); ++level) {
    descend(lod[level], level + 1 == lod.depth() && args.op.Int("per_sequence") != 0,
            lod.Outer(level + 1));
  }
  args.Set(keys);
}

void InferDropout(InferContext& ctx) {
  const double rate = ctx.op().Float("rate");
  LODRT_REQUIRE(rate >= 0 && rate < 1, "the rate is {}, but must be at least 0 and below 1.", rate);
  LODRT_REQUIRE(ctx.In(1) == (VarType{DType::kInt64, {}, ctx.In(0).depth}) &&
                    ctx.In(2) == (VarType{DType::kInt64, {2}}),
                "it takes x, the keys of its rows, and the random state.");
  ctx.Output(ctx.In(0).dtype, ctx.In(0).shape);
}

RowKernel MakeDropout(const KernelSpec& spec) {
  const double rate = spec.op.Float("rate");
  const auto threshold = static_cast<uint32_t>(rate * 0x1p32);
  const auto salt = static_cast<uint64_t>(spec.op.Int("salt"));
  const PhiloxRun draw = PhiloxRunFor(spec.settings.simd);
  const int64_t width = spec.Out().width();
  return VisitFloat(spec.Out().dtype, [&]<typename T>() -> RowKernel {
    return [=](const RowArgs& args) {
      ForRows(args.context, {args.rows, width, 24},
              kernels::Dropout<T>{args.out[0].Row<T>(0), args.in[0].Row<T>(0),
                                  args.in[1].Row<uint64_t>(0), args.in[2].Row<uint64_t>(0), width,
                                  salt, threshold, static_cast<T>(1 / (1 - rate)), draw});
    };
  });
}

void Gradient(const GradContext& g) {
  g.Add(0, [&] { return Grad(g).Apply("dropout", {In(g, 1), In(g, 2)}, g.op().attrs); });
}

const auto kRowKeys = DefineOp("row_keys")
                          .Input("like", kRowsOnly | kOrRankTable)
                          .Input("sample_keys", kOptional)
                          .Attr("per_sequence", AttrKind::kInt)
                          .Infer(InferKeys)
                          .Kernel(MakeKeys);

const auto kDropout = DefineOp("dropout")
                          .RowWise()
                          .TrainingOnly()
                          .Input("x", kFloats)
                          .Input("keys")
                          .Input("random_state")
                          .Attr("rate", AttrKind::kFloat)
                          .Attr("salt", AttrKind::kInt)
                          .Infer(InferDropout)
                          .Gradient(Gradient)
                          .RowKernel(MakeDropout);

// Only dropout reads the keys, and only in training. Any other reader just counts their rows.
const bool kAlongTime = DefineTimeDependence("row_keys", TimeDependence::Kind::kNone);

}  // namespace
}  // namespace lodrt
