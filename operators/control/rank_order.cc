// The operators that let a `while` step through sequences in rank order. With the table of
// [[a b] [] [c d e]], whose items are (2, 3) (0, 2) (1, 0):
//   max_sequence_len:    3
//   lod_tensor_to_array: the array [c a], [d b], [e], and array_to_lod_tensor is its inverse
//   reorder_by_rank:     [x y z] -> [z x y], and restore_order is its inverse
//   shrink_memory:       [z x y] at step 1 -> [z x], and unshrink_memory, its gradient, adds zeros
// An entry moves with all that is nested in it.

#include <algorithm>

#include "operators/control/scalars.h"
#include "operators/expr.h"
#include "operators/sequence/entries.h"

namespace lodrt {
namespace {

// It is the last input of each operator.
const RankTable& TableOf(const KernelArgs& args) {
  return *std::get<RankTablePtr>(args.frame.Get(args.op.inputs.back()));
}

int64_t NumSteps(const RankTable& table) {
  return table.items().empty() ? 0 : table.items().front().length;
}

int64_t NumAlive(const RankTable& table, int64_t step) {
  const auto& items = table.items();
  return std::ranges::partition_point(items, [&](const auto& item) { return item.length > step; }) -
         items.begin();
}

Indices EntriesAt(const RankTable& table, int64_t step) {
  Indices entries(NumAlive(table, step));
  for (size_t rank = 0; rank < entries.size(); ++rank)
    entries[rank] = table.offsets()[table.items()[rank].index] + step;
  return entries;
}

Indices Order(const RankTable& table) {
  Indices order;
  for (const auto& item : table.items()) order.push_back(item.index);
  return order;
}

// Checks that x has an entry for each sequence of the table or, with `steps` 1, for each of their
// steps.
void RequireEntries(const KernelArgs& args, int steps) {
  args.CheckSamples();
  const LoD levels = TableOf(args).lod().Outer(TableOf(args).level() + steps);
  LODRT_REQUIRE(args.In(0).lod().StartsWith(levels),
                "\"{}\" does not have the sequences of the table \"{}\", {}.", args.InputName(0),
                args.InputName(1), args.In(0).lod().DescribeDifference(levels));
}

// The type of input 0 with the table's outer levels, and `steps` more, taken away (-1) or added
// (1).
VarType Shifted(const InferContext& ctx, int direction, int steps) {
  const int levels = ctx.In(1).depth + steps;
  const int depth = ctx.In(0).depth + direction * levels;
  LODRT_REQUIRE(ctx.In(0).has_rows() && depth >= 0 && depth <= kMaxLoDDepth,
                "{} is {}, which does not fit a rank table of level {}.", ctx.Describe(0),
                ctx.In(0).ToString(), ctx.In(1).depth);
  return ctx.In(0).WithDepth(depth);
}

void ToArray(const KernelArgs& args) {
  RequireEntries(args, 1);
  const RankTable& table = TableOf(args);
  TensorArray array;
  for (int64_t step = 0; step < NumSteps(table); ++step) {
    array = array.With(
        step, TakeEntries(args.context, args.In(0), table.level() + 1, EntriesAt(table, step)));
  }
  args.Set(array);
}

void FromArray(const KernelArgs& args) {
  const auto& array = std::get<TensorArray>(args.Get(0));
  const RankTable& table = TableOf(args);
  LODRT_REQUIRE(array.size() == NumSteps(table),
                "\"{}\" has {} elements, but the longest sequence of the table has {} steps.",
                args.InputName(0), array.size(), NumSteps(table));
  std::vector<Piece> pieces;
  for (int64_t step = 0; step < array.size(); ++step) {
    const Piece& piece = pieces.emplace_back(Piece{array[step], EntriesAt(table, step)});
    LODRT_REQUIRE(
        piece.samples.NumEntries(0) == std::ssize(piece.entries),
        "element {} of \"{}\" has {} entries, but {} sequences are that long. Cut it with "
        "shrink_memory.",
        step, args.InputName(0), piece.samples.NumEntries(0), piece.entries.size());
  }
  args.Set(Assemble(args.context, args.program.Type(args.op.inputs[0]).Element(), table.lod(),
                    std::move(pieces)));
}

void Reorder(const KernelArgs& args) {
  RequireEntries(args, 0);
  args.Set(TakeEntries(args.context, args.In(0), TableOf(args).level(), Order(TableOf(args))));
}

void Restore(const KernelArgs& args) {
  const RankTable& table = TableOf(args);
  LODRT_REQUIRE(args.In(0).NumEntries(0) == std::ssize(table.items()),
                "\"{}\" has {} entries, but the table has {} sequences.", args.InputName(0),
                args.In(0).NumEntries(0), table.items().size());
  args.Set(Assemble(args.context, args.program.Type(args.op.inputs[0]),
                    table.lod().Outer(table.level()), {{args.In(0), Order(table)}}));
}

void InferShrink(InferContext& ctx) {
  RequireScalar(ctx, 1);
  ctx.Output(ctx.In(0));
}

void Shrink(const KernelArgs& args) {
  const int64_t step = ReadScalar(args, 1);
  LODRT_REQUIRE(step >= 0, "the step is {}, but steps count from 0.", step);
  const int64_t alive = NumAlive(TableOf(args), step);
  LODRT_REQUIRE(alive <= args.In(0).NumEntries(0),
                "\"{}\" has {} entries, but {} sequences are alive at step {}.", args.InputName(0),
                args.In(0).NumEntries(0), alive, step);
  args.Set(SliceSamples(args.In(0), 0, alive));
}

void InferUnshrink(InferContext& ctx) {
  LODRT_REQUIRE(ctx.In(0) == ctx.In(1), "{} and {} need one type.", ctx.Describe(0),
                ctx.Describe(1));
  ctx.Output(ctx.In(0));
}

void Unshrink(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  LODRT_REQUIRE(x.rows() <= args.In(1).rows(), "\"{}\" has too many rows.", args.InputName(0));
  const LoDTensor& out = args.Allocate(args.In(1).rows(), args.In(1).lod());
  args.context.device.Copy(out.data(), x.data(), x.bytes());
  args.context.device.Zero(out.data() + x.bytes(), out.bytes() - x.bytes());
}

DefineOp Permutation(const char* type, const char* inverse, int direction) {
  return DefineOp(type)
      .Moves()
      .Role(direction < 0 ? BatchRole::kArranges : BatchRole::kRestores)
      .SkipsSampleCheck()
      .Input("x", kRowsOnly)
      .Input("table", kRankTableOnly)
      .Infer([direction](InferContext& ctx) { ctx.Output(Shifted(ctx, direction, 0)); })
      .Gradient([inverse](const GradContext& g) {
        g.Add(0, [&] { return Grad(g).Apply(inverse, {In(g, 1)}); });
      });
}

const auto kReorder = Permutation("reorder_by_rank", "restore_order", -1).Kernel(Reorder);
const auto kRestore = Permutation("restore_order", "reorder_by_rank", 1).Kernel(Restore);

const auto kMaxLength =
    DefineOp("max_sequence_len")
        .Input("table", kRankTableOnly)
        .Infer([](InferContext& ctx) { ctx.Output({DType::kInt64}); })
        .Kernel([](const KernelArgs& args) { SetScalar(args, NumSteps(TableOf(args))); });

const auto kToArray =
    DefineOp("lod_tensor_to_array")
        .Moves()
        .Role(BatchRole::kArranges)
        .SkipsSampleCheck()
        .Input("x", kRowsOnly)
        .Input("table", kRankTableOnly)
        .Infer([](InferContext& ctx) { ctx.Output(Shifted(ctx, -1, 1).AsArray()); })
        .Kernel(ToArray);

const auto kFromArray = DefineOp("array_to_lod_tensor")
                            .Moves()
                            .Role(BatchRole::kRestores)
                            .SkipsSampleCheck()
                            .Input("array", kArrayOnly)
                            .Input("table", kRankTableOnly)
                            .Infer([](InferContext& ctx) { ctx.Output(Shifted(ctx, 1, 1)); })
                            .Kernel(FromArray);

const auto kShrink = DefineOp("shrink_memory")
                         .Moves()
                         .Role(BatchRole::kArranges)
                         .SkipsSampleCheck()
                         .Input("x", kRowsOnly)
                         .Input("step", kIndex)
                         .Input("table", kRankTableOnly)
                         .Infer(InferShrink)
                         .Gradient([](const GradContext& g) {
                           g.Add(0, [&] { return Grad(g).Apply("unshrink_memory", {In(g)}); });
                         })
                         .Kernel(Shrink);

const auto kUnshrink = DefineOp("unshrink_memory")
                           .Role(BatchRole::kArranges)
                           .SkipsSampleCheck()
                           .Input("x", kRowsOnly)
                           .Input("like", kRowsOnly)
                           .Infer(InferUnshrink)
                           .Kernel(Unshrink);

}  // namespace
}  // namespace lodrt
