// Operators that group the same rows under another LoD.
//   lod_add_level:  a new level, which has the number `level` in the result. It wraps each entry in
//                   a sequence of one, or groups the entries by `lengths`. Rowless lengths cut
//                   every sequence above the new level alike.
//                     [[a b c] [d]] by [[2 1] [0 1]] -> [[[a b] [c]] [[] [d]]]
//   lod_drop_level: the reverse.
//   lod_reset:      the LoD of `like`. No row changes its sample, unless `across_samples`.
// The ones that mix samples may change how many there are, so their inputs may differ in that too.

#include <numeric>

#include "framework/ir/time_dependence.h"
#include "operators/expr.h"
#include "operators/primitives/move.h"
#include "operators/sequence/arrangement.h"

namespace lodrt {
namespace {

// Sets the result to the rows of x under `outer`, and then its own levels from `inner` on.
void Regroup(const KernelArgs& args, LoD outer, int inner) {
  const LoDTensor& x = args.In(0);
  for (; inner < x.depth(); ++inner) outer = outer.With(x.lod()[inner]);
  args.Set(LoDTensor(x.dtype(), x.shape(), x.rows(), std::move(outer), x.buffer()));
}

void InferAdd(InferContext& ctx) {
  const VarType out = Deepened(ctx.In(0), ctx.In(0).depth + 1);
  const int64_t asked = ctx.op().Int("level");
  LODRT_REQUIRE(asked >= -out.depth && asked < out.depth,
                "level is {}, but {} has {} LoD levels, so the new one can be from 0 to {}.", asked,
                ctx.Describe(0), ctx.In(0).depth, ctx.In(0).depth);
  const int level = static_cast<int>(asked < 0 ? asked + out.depth : asked);
  ctx.SetAttr("level", int64_t{level});
  if (ctx.num_inputs() > 1 && ctx.In(1).has_rows()) {
    Operands(ctx, 0).RequireNumbers(1, level,
                                    fmt::format("one length for each sequence of level {}", level));
  } else if (ctx.num_inputs() > 1) {
    LODRT_REQUIRE(ctx.In(1).shape.size() == 1, "{} is {}, but must be a list of lengths.",
                  ctx.Describe(1), ctx.In(1).ToString());
  }
  ctx.Output(out);
}

// The lengths become a LoD, and LoDs live on the host. So on a GPU this waits for them.
void Group(const KernelArgs& args, int level) {
  const LoDTensor& x = args.In(0);
  const LoDTensor& given = args.In(1);
  const std::vector<int64_t> lengths = IdsOnHost(args.context.device, given);
  // At level 0, the whole batch is the one sequence that is cut.
  const Offsets parents = level == 0 ? Offsets{0, x.NumEntries(0)} : x.lod()[level - 1];
  const LoD outer = level == 0 ? LoD() : SharedLevels(args, level - 1);
  const Offsets* shares = level > 0 && given.has_rows() ? &given.lod()[level - 1] : nullptr;
  Offsets groups = {0};
  Offsets offsets = {0};
  for (size_t i = 0; i + 1 < parents.size(); ++i) {
    const int64_t begin = shares != nullptr ? (*shares)[i] : 0;
    const int64_t end = shares != nullptr ? (*shares)[i + 1] : std::ssize(lengths);
    int64_t at = begin;
    for (; at < end && lengths[at] >= 0 && lengths[at] <= parents[i + 1] - offsets.back(); ++at)
      offsets.push_back(offsets.back() + lengths[at]);
    LODRT_REQUIRE(
        at == end && offsets.back() == parents[i + 1],
        "{} of \"{}\" has {} entries. Its lengths in \"{}\" must add up to that, and none "
        "may be negative.",
        level == 0 ? "the batch" : fmt::format("sequence {}", i), args.InputName(0),
        parents[i + 1] - parents[i], args.InputName(1));
    groups.push_back(std::ssize(offsets) - 1);
  }
  Regroup(args, (level == 0 ? outer : outer.With(std::move(groups))).With(std::move(offsets)),
          level);
}

void Add(const KernelArgs& args) {
  const int level = LevelOf(args);
  if (args.op.inputs.size() > 1) return Group(args, level);
  Offsets each(args.In(0).NumEntries(level) + 1);
  std::iota(each.begin(), each.end(), int64_t{0});
  Regroup(args, args.In(0).lod().Outer(level).With(std::move(each)), level);
}

void InferDrop(InferContext& ctx) {
  ctx.Level();
  ctx.Output(ctx.In(0).WithDepth(ctx.In(0).depth - 1));
}

void Drop(const KernelArgs& args) {
  const int level = LevelOf(args);
  if (level == 0) return Regroup(args, {}, 1);
  const LoD& lod = args.In(0).lod();
  Offsets joined = lod[level - 1];
  for (int64_t& offset : joined) offset = lod[level][offset];
  Regroup(args, lod.Outer(level - 1).With(std::move(joined)), level + 1);
}

Offsets RowsOfSamples(const LoDTensor& tensor) {
  if (tensor.depth() > 0) return tensor.lod().RowOffsets(0);
  Offsets rows(tensor.rows() + 1);
  std::iota(rows.begin(), rows.end(), int64_t{0});
  return rows;
}

void Reset(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const LoDTensor& like = args.In(1);
  LODRT_REQUIRE(x.rows() == like.rows(),
                "\"{}\" has {} rows and \"{}\" has {}, so the LoD of the second does not fit the "
                "first.",
                args.InputName(0), x.rows(), args.InputName(1), like.rows());
  LODRT_REQUIRE(args.op.Int("across_samples") != 0 || RowsOfSamples(x) == RowsOfSamples(like),
                "the samples of \"{}\" and \"{}\" have different numbers of rows, {}. To let rows "
                "change their sample, pass across_samples=True.",
                args.InputName(0), args.InputName(1), x.lod().DescribeDifference(like.lod()));
  Regroup(args, like.lod(), x.depth());
}

void Gradient(const GradContext& g) {
  const int64_t mixes = g.op().def->mixes_samples(g.op()) ? 1 : 0;
  g.Add(0, [&] { return Grad(g).Apply("lod_reset", {In(g)}, {{"across_samples", mixes}}); });
}

bool GroupsSamples(const Op& op) { return op.Int("level") == 0 && op.inputs.size() > 1; }
bool IsAcrossSamples(const Op& op) { return op.Int("across_samples") != 0; }

DefineOp Define(const char* type) {
  return DefineOp(type).Moves().Recomputed().Input("x", kRowsOnly).Gradient(Gradient);
}

const auto kAdd = Define("lod_add_level")
                      .Input("lengths", kIntegers | kOptional)
                      .Attr("level", AttrKind::kInt)
                      .MixesSamples(GroupsSamples)
                      .SkipsSampleCheck(GroupsSamples)
                      .Infer(InferAdd)
                      .Kernel(Add);

const auto kDrop = Define("lod_drop_level")
                       .Attr("level", AttrKind::kInt)
                       .MixesSamples([](const Op& op) { return op.Int("level") == 0; })
                       .Infer(InferDrop)
                       .Kernel(Drop);

const auto kReset =
    Define("lod_reset")
        .Input("like", kRowsOnly)
        .Attr("across_samples", AttrKind::kInt)
        .MixesSamples(IsAcrossSamples)
        .SkipsSampleCheck(IsAcrossSamples)
        .Infer([](InferContext& ctx) { ctx.Output(ctx.In(0).WithDepth(ctx.In(1).depth)); })
        .Kernel(Reset);

// The sequences of level 1 are the entries of time, so joining or grouping those changes it.
TimeDependence AlongTime(const Program& program, const Op& op) {
  using Kind = TimeDependence::Kind;
  if (op.Is("lod_reset")) {
    const bool flat =
        program.Type(op.inputs[0]).depth == 1 && program.Type(op.inputs[1]).depth == 1;
    return flat ? Kind::kNone : Kind::kUnknown;
  }
  if (op.Int("level") == 0) return Kind::kWhole;
  return op.Is("lod_add_level") && op.inputs.size() == 1 ? Kind::kNone : Kind::kUnknown;
}

const bool kAlongTime = DefineTimeDependence("lod_add_level", AlongTime, 2) &&
                        DefineTimeDependence("lod_drop_level", AlongTime, 2) &&
                        DefineTimeDependence("lod_reset", AlongTime);

}  // namespace
}  // namespace lodrt
