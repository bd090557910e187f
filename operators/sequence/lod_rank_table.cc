// lod_rank_table: the sequences of one level of x, longest first. It reads only the LoD.

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "framework/runtime/kernel.h"

namespace lodrt {
namespace {

void Infer(InferContext& ctx) { ctx.Output({DType::kInt64, {}, ctx.Level(), VarKind::kRankTable}); }

void Rank(const KernelArgs& args) {
  const int level = args.program.Type(args.op.outputs[0]).depth;
  args.Set(std::make_shared<const RankTable>(args.In(0).lod(), level));
}

const auto kRankTable = DefineOp("lod_rank_table")
                            .Recomputed()
                            .Input("x")
                            .Attr("level", AttrKind::kInt)
                            .Infer(Infer)
                            .Kernel(Rank);

// What counts is what the table is used for.
const bool kAlongTime = DefineTimeDependence("lod_rank_table", TimeDependence::Kind::kNone);

}  // namespace
}  // namespace lodrt
