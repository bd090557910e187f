// row_keys: an int64 for each row that names its place in the batch (Builder::RowKeys).
// dropout:  zeroes each element with probability `rate`, and scales the rest to keep the mean.
//
// The mask is a function of the seed, the update count, the operator's salt, the row's key and the
// column. So the gradient draws it again, and nothing is saved.

#include <algorithm>

#include "framework/op_registry.h"
#include "framework/philox.h"
#include "operators/expr.h"
#include "operators/primitives/map_rows.h"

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
  std::vector<uint64_t> keys(lod.depth() > 0 ? lod.NumSequences(0) : args.In(0).rows());
  const bool has_base = args.op.inputs.size() > 1;
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = has_base ? args.In(1).data<uint64_t>()[i] : i;

  for (int level = 0; level < lod.depth(); ++level) {
    const bool shared = level + 1 == lod.depth() && args.op.Int("per_sequence") != 0;
    const Offsets& offsets = lod[level];
    std::vector<uint64_t> finer(offsets.back());
    for (size_t i = 0; i < keys.size(); ++i) {
      for (int64_t at = offsets[i]; at < offsets[i + 1]; ++at) {
        finer[at] = shared ? keys[i] : DeriveKey(keys[i], at - offsets[i]);
      }
    }
    keys = std::move(finer);
  }
  std::ranges::copy(keys, args.Allocate(std::ssize(keys), lod).data<uint64_t>());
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
  const int64_t width = spec.Out().width();
  return VisitFloat(spec.Out().dtype, [&]<typename T>() {
    const auto scale = static_cast<T>(1 / (1 - rate));
    return MapRows(64 * width, [=](const RowArgs& args, int64_t row) {
      const auto* random = args.in[2].Row<uint64_t>(0);
      const uint64_t key = DeriveKey(random[0], random[1], salt);
      const T* in = args.in[0].Row<T>(row);
      T* out = args.out[0].Row<T>(row);
      for (int64_t first = 0; first < width; first += 4) {
        const auto bits = Philox(key, *args.in[1].Row<uint64_t>(row), first / 4);
        for (int64_t i = first; i < std::min(width, first + 4); ++i) {
          out[i] = in[i] * (static_cast<T>(bits[i - first] >= threshold) * scale);
        }
      }
    });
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

}  // namespace
}  // namespace lodrt
