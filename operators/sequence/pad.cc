// Operators between sequences and rows that have an axis of a fixed `length`.
//   sequence_pad:        one row from all the rows under each sequence of `level`. `fill` has a row
//                        for each sequence; without it, the rest is zeros.
//                          [[a b] []] to 3 -> [(a b f) (f f f)]
//   sequence_mask:       true where sequence_pad puts a row of x.
//   sequence_unpad:      the start of each row, as a sequence of the given length.
//                          [(a b c) (d e f)] by [2 0] -> [[a b] []]
//   sequence_unpad_like: the same, with the rows and the LoD that `like` has.

#include <algorithm>

#include "framework/ir/time_dependence.h"
#include "operators/primitives/move.h"
#include "operators/sequence/arrangement.h"

namespace lodrt {
namespace {

// The rows under each sequence of `level` of an input, which must all fit in `length`.
Offsets FittingRows(const KernelArgs& args, size_t input, int level, int64_t length) {
  Offsets rows = args.In(input).lod().RowOffsets(level);
  for (size_t i = 0; i + 1 < rows.size(); ++i) {
    LODRT_REQUIRE(rows[i + 1] - rows[i] <= length,
                  "sequence {} of \"{}\" has {} rows, but the padded length is {}. Pad to a "
                  "greater length, or cut the sequences with sequence_slice.",
                  i, args.InputName(input), rows[i + 1] - rows[i], length);
  }
  return rows;
}

Shape PaddedShape(const Op& op, Shape shape) {
  LODRT_REQUIRE(op.Int("length") >= 0, "length is {}, but must be at least 0.", op.Int("length"));
  shape.insert(shape.begin(), op.Int("length"));
  return shape;
}

VarType InferPad(const Operands& in) {
  const int level = in.Level();
  if (in.size() > 1) in.Require(1, in[0].shape, level, "one row for each sequence");
  return {in[0].dtype, PaddedShape(in.op(), in[0].shape), level};
}

Arrangement ArrangePad(const KernelArgs& args) {
  const int level = LevelOf(args);
  const int64_t length = args.op.Int("length");
  const Offsets rows = FittingRows(args, 0, level, length);
  Arrangement result{SharedLevels(args, level), std::ssize(rows) - 1, args.In(0).width()};
  for (int64_t i = 0; i < result.rows; ++i) {
    const int64_t count = rows[i + 1] - rows[i];
    result.Move(0, rows[i], count);
    args.op.inputs.size() > 1 ? result.Move(1, i, length - count, 0) : result.Zeros(length - count);
  }
  return result;
}

void InferMask(InferContext& ctx) {
  const int level = ctx.Level();
  ctx.Output({DType::kBool, PaddedShape(ctx.op(), {}), level});
}

void Mask(const KernelArgs& args) {
  const int level = LevelOf(args);
  const int64_t length = args.op.Int("length");
  const Offsets rows = FittingRows(args, 0, level, length);
  LoDTensor mask = LoDTensor::OnHost(DType::kBool, {length}, std::ssize(rows) - 1,
                                     args.In(0).lod().Outer(level));
  std::fill_n(mask.data<bool>(), mask.size(), false);
  for (int64_t i = 0; i < mask.rows(); ++i)
    std::fill_n(mask.data<bool>() + i * length, rows[i + 1] - rows[i], true);
  args.Set(args.context.device.FromHost(std::move(mask)));
}

VarType UnpaddedType(const Operands& in, int depth) {
  const Shape& shape = in[0].shape;
  LODRT_REQUIRE(!shape.empty(),
                "{} has one number in a row, so it has no axis to unpad. x[None] adds one.",
                in.Describe(0));
  return Deepened(in[0].WithShape({shape.begin() + 1, shape.end()}), depth);
}

// `rows` says where the pieces of each row of x go, under `lod`.
Arrangement Unpad(const LoDTensor& x, const Offsets& rows, LoD lod) {
  Arrangement result{std::move(lod), rows.back(), NumElements(std::span(x.shape()).subspan(1))};
  for (int64_t i = 0; i < x.rows(); ++i) result.Move(0, i * x.shape()[0], rows[i + 1] - rows[i]);
  return result;
}

VarType InferUnpad(const Operands& in) {
  in.RequireNumbers(1, in[0].depth, "one length for each row of x");
  return UnpaddedType(in, in[0].depth + 1);
}

// The lengths become a LoD, and LoDs live on the host. So on a GPU this waits for them.
Arrangement ArrangeUnpad(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const LoD outer = SharedLevels(args, x.depth());
  Offsets rows = {0};
  for (const int64_t length : IdsOnHost(args.context.device, args.In(1))) {
    LODRT_REQUIRE(length >= 0 && length <= std::min(x.shape()[0], INT64_MAX - rows.back()),
                  "row {} of \"{}\" is {}, but a length must be from 0 to {}, the padded length of "
                  "\"{}\".",
                  rows.size() - 1, args.InputName(1), length, x.shape()[0], args.InputName(0));
    rows.push_back(rows.back() + length);
  }
  return Unpad(x, rows, outer.With(rows));
}

VarType InferUnpadLike(const Operands& in) {
  LODRT_REQUIRE(in[0].depth < in[1].depth,
                "{} has {} LoD levels and {} has {}. `like` needs more than x, so that each row of "
                "x has a sequence to fill.",
                in.Describe(0), in[0].depth, in.Describe(1), in[1].depth);
  return UnpaddedType(in, in[1].depth);
}

Arrangement ArrangeUnpadLike(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  SharedLevels(args, x.depth());
  return Unpad(x, FittingRows(args, 1, x.depth(), x.shape()[0]), args.In(1).lod());
}

const auto kPad =
    DefineRearrangement({.type = "sequence_pad",
                         .inputs = {{"x", kAnyTensor}, {"fill", kSameDType | kOptional}},
                         .attrs = {{"level", AttrKind::kInt}, {"length", AttrKind::kInt}},
                         .infer = InferPad,
                         .arrange = ArrangePad});

const auto kMask = DefineOp("sequence_mask")
                       .Input("x")
                       .Attr("level", AttrKind::kInt)
                       .Attr("length", AttrKind::kInt)
                       .Infer(InferMask)
                       .Kernel(Mask);

const auto kUnpad = DefineRearrangement({.type = "sequence_unpad",
                                         .inputs = {{"x", kRowsOnly}, {"lengths", kIntegers}},
                                         .attrs = {},
                                         .infer = InferUnpad,
                                         .arrange = ArrangeUnpad});

const auto kUnpadLike = DefineRearrangement({.type = "sequence_unpad_like",
                                             .inputs = {{"x", kRowsOnly}, {"like", kRowsOnly}},
                                             .attrs = {},
                                             .infer = InferUnpadLike,
                                             .arrange = ArrangeUnpadLike});

const bool kAlongTime = DefineTimeDependence("sequence_unpad", TimeDependence::Kind::kNone);

}  // namespace
}  // namespace lodrt
