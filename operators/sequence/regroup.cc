// regroup_rows: moves each row of x to the sequence of `level` that its index names. An index
//               counts the sequences under the row's own parent, or at level 0 those of the batch.
//               With vertices as sequences and edges as rows, outgoing edges become incoming ones.
//                 [[a b] [] [c]] by [[2 0] [] [0]] -> [[b c] [] [a]]
// ungroup_rows: its inverse and its gradient, which takes the same index.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/expr.h"
#include "operators/primitives/grouping.h"
#include "operators/primitives/move.h"

namespace lodrt {
namespace {

bool OfWholeBatch(const Op& op) { return op.Int("level") == 0; }

struct Regrouping {
  Indices order;  // The source of each row.
  LoD lod;
};

// The result has a LoD of its own, and LoDs live on the host. So on a GPU this waits for the index.
Regrouping Regroup(const KernelArgs& args) {
  const LoDTensor& index = args.In(1);
  const LoD& lod = index.lod();
  const int level = static_cast<int>(args.op.Int("level"));
  const Offsets parents = level == 0 ? Offsets{0, lod.NumSequences(0)} : lod[level - 1];
  const Offsets rows = lod.RowOffsets(level);
  std::vector<int64_t> targets = IdsOnHost(args.context.device, index);
  Offsets offsets(rows.size());
  for (size_t parent = 0; parent + 1 < parents.size(); ++parent) {
    const int64_t count = parents[parent + 1] - parents[parent];
    for (int64_t row = rows[parents[parent]]; row < rows[parents[parent + 1]]; ++row) {
      if (targets[row] < 0 || targets[row] >= count) {
        Fail(ErrorKind::kIndex,
             "row {} of \"{}\" is {}, but there are {} sequences to send it to, numbered from 0.",
             row, args.InputName(1), targets[row], count);
      }
      targets[row] += parents[parent];
      ++offsets[targets[row] + 1];
    }
  }
  for (size_t i = 1; i < offsets.size(); ++i) offsets[i] += offsets[i - 1];
  return {Grouping(targets).order, lod.Outer(level).With(std::move(offsets))};
}

template <bool kGroups>
void Move(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const Regrouping regrouping = Regroup(args);
  const LoD& source = kGroups ? args.In(1).lod() : regrouping.lod;
  LODRT_REQUIRE(x.lod() == source, "\"{}\" and \"{}\" have different LoDs, {}.", args.InputName(0),
                args.InputName(1), x.lod().DescribeDifference(source));
  const LoDTensor& out = args.Allocate(x.rows(), kGroups ? regrouping.lod : args.In(1).lod());
  (kGroups ? Gather : Scatter)(args.context, out.data(), x.data(),
                               {args.context.device, regrouping.order}, x.row_bytes());
}

template <bool kGroups>
void Infer(InferContext& ctx) {
  const int level = ctx.Level();
  const VarType& index = ctx.In(1);
  LODRT_REQUIRE(index.width() == 1 && index.depth > level &&
                    ctx.In(0).depth == (kGroups ? index.depth : level + 1),
                "{} is {}, but needs one number for each row of {}.", ctx.Describe(1),
                index.ToString(), ctx.Describe(0));
  ctx.Output(ctx.In(0).WithDepth(kGroups ? level + 1 : index.depth));
}

template <bool kGroups>
DefineOp Define(const char* type, const char* inverse) {
  return DefineOp(type)
      .Moves()
      .Input("x")
      .Input("index", kIntegers)
      .Attr("level", AttrKind::kInt)
      .MixesSamples(OfWholeBatch)
      .SkipsSampleCheck(OfWholeBatch)
      .Infer(Infer<kGroups>)
      .Gradient([inverse](const GradContext& g) {
        g.Add(0, [&] { return Grad(g).Apply(inverse, {In(g, 1)}, g.op().attrs); });
      })
      .Kernel(Move<kGroups>);
}

const auto kRegroup = Define<true>("regroup_rows", "ungroup_rows");
const auto kUngroup = Define<false>("ungroup_rows", "regroup_rows");

// The sequences of level 1 are the entries of time.
const bool kAlongTime = DefineTimeDependence("regroup_rows", TimeDependence::Kind::kUnknown, 2) &&
                        DefineTimeDependence("ungroup_rows", TimeDependence::Kind::kUnknown, 2);

}  // namespace
}  // namespace lodrt
