// sequence_expand: each row of x, repeated for all the rows of `like` that lie under it.
//   [a b c] like [[. .] [] [.]] -> [[a a] [] [c]]

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/expr.h"
#include "operators/primitives/move.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) {
  LODRT_REQUIRE(
      ctx.In(0).depth < ctx.In(1).depth,
      "{} has {} LoD levels and {} has {}. `like` needs more than x, so that each row of x "
      "has a sequence to fill.",
      ctx.Describe(0), ctx.In(0).depth, ctx.Describe(1), ctx.In(1).depth);
  ctx.Output(ctx.In(0).WithDepth(ctx.In(1).depth));
}

void Expand(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const LoDTensor& like = args.In(1);
  LODRT_REQUIRE(like.lod().StartsWith(x.lod()),
                "\"{}\" and \"{}\" have different outer sequences, {}.", args.InputName(0),
                args.InputName(1), x.lod().DescribeDifference(like.lod()));
  const Offsets offsets = like.lod().RowOffsets(x.depth());
  Indices sources(like.rows());
  for (int64_t i = 0; i < x.rows(); ++i) {
    std::fill(sources.begin() + offsets[i], sources.begin() + offsets[i + 1], i);
  }
  Gather(args.context, args.Allocate(like.rows(), like.lod()).data(), x.data(),
         {args.context.device, sources}, x.row_bytes());
}

void Gradient(const GradContext& g) {
  const int64_t level = g.InputType(0).depth;
  g.Add(0, [&] { return Grad(g).Apply("sequence_pool", {}, {{"kind", "sum"}, {"level", level}}); });
}

const auto kExpand = DefineOp("sequence_expand")
                         .Moves()
                         .Recomputed()
                         .Input("x", kRowsOnly)
                         .Input("like", kRowsOnly)
                         .Infer(Infer)
                         .Gradient(Gradient)
                         .Kernel(Expand);

const bool kAlongTime = DefineTimeDependence("sequence_expand", TimeDependence::Kind::kNone);

}  // namespace
}  // namespace lodrt
