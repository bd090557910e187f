// Operators that join, turn, cut and shift the sequences of `level`. An entry moves whole, with all
// that is nested in it.
//   sequence_concat:  [[a b] []] and [[c] [d]] -> [[a b c] [d]]
//   sequence_reverse: [[a b c] []] -> [[c b a] []]
//   sequence_slice:   [start:stop:step] of each sequence, as in Python. `start` and `stop` each
//                     list one number, or none if the next input holds it.
//   sequence_shift:   [[a b] []] by 1 -> [[f a] []], or with `grow` [[f a b] [f]]. A negative
//                     `shift` fills at the end. `fill` has one entry or one row for each sequence.
//                     Without it, the new entries are empty, or rows of zeros.

#include <algorithm>

#include "framework/ir/time_dependence.h"
#include "operators/primitives/move.h"
#include "operators/sequence/arrangement.h"

namespace lodrt {
namespace {

constexpr int64_t kMaxGrowth = 4096;

// Calls write(writer, i, begin, end) for each sequence i of x, which holds those entries.
Arrangement Rewrite(const KernelArgs& args, const auto& write) {
  const int level = LevelOf(args);
  SequenceWriter writer(args, SharedLevels(args, level), args.In(0).depth() - level - 1);
  const Offsets& entries = args.In(0).lod()[level];
  for (int64_t i = 0; i + 1 < std::ssize(entries); ++i) {
    write(writer, i, entries[i], entries[i + 1]);
    writer.EndSequence();
  }
  return writer.Finish();
}

VarType InferConcat(const Operands& in) {
  in.Level();
  for (size_t i = 1; i < in.size(); ++i)
    in.Require(i, in[0].shape, in[0].depth, "sequences like those of the first");
  return in[0];
}

Arrangement ArrangeConcat(const KernelArgs& args) {
  const int level = LevelOf(args);
  return Rewrite(args, [&](SequenceWriter& writer, int64_t i, int64_t /*begin*/, int64_t /*end*/) {
    for (size_t input = 0; input < args.op.inputs.size(); ++input) {
      const Offsets& entries = args.In(input).lod()[level];
      writer.Take(input, entries[i], entries[i + 1]);
    }
  });
}

VarType InferReverse(const Operands& in) {
  in.Level();
  return in[0];
}

// With the input's own levels, later operators see by a pointer that the rows still pair up.
Arrangement SharingLevels(const KernelArgs& args, Arrangement result) {
  if (result.lod == args.In(0).lod()) result.lod = args.In(0).lod();
  return result;
}

Arrangement ArrangeReverse(const KernelArgs& args) {
  const auto reverse = [](SequenceWriter& writer, int64_t /*i*/, int64_t begin, int64_t end) {
    for (; end > begin; --end) writer.Take(0, end - 1, end);
  };
  return SharingLevels(args, Rewrite(args, reverse));
}

VarType InferSlice(const Operands& in) {
  const int level = in.Level();
  const size_t starts = in.op().Ints("start").size();
  const size_t stops = in.op().Ints("stop").size();
  LODRT_REQUIRE(starts <= 1 && stops <= 1 && starts + stops + in.size() == 3,
                "start and stop must each be one number or one input.");
  LODRT_REQUIRE(in.op().Int("step") >= 1,
                "step is {}, but must be at least 1. To run backwards, use sequence_reverse.",
                in.op().Int("step"));
  for (size_t i = 1; i < in.size(); ++i)
    in.RequireNumbers(i, in[i].has_rows() ? level : kRowless, "one position for each sequence");
  return in[0];
}

// Where `bounds`, which are one for each sequence or one for all, cut sequence i.
int64_t Cut(const std::vector<int64_t>& bounds, int64_t i, int64_t length) {
  const int64_t bound = bounds[bounds.size() == 1 ? 0 : i];
  return std::clamp<int64_t>(bound < 0 ? bound + length : bound, 0, length);
}

// On a GPU this waits for the bounds that are inputs.
Arrangement ArrangeSlice(const KernelArgs& args) {
  const auto bounds = [&](const char* name, size_t input) {
    const std::vector<int64_t>& given = args.op.Ints(name);
    return given.empty() ? IdsOnHost(args.context.device, args.In(input)) : given;
  };
  const std::vector<int64_t> starts = bounds("start", 1);
  const std::vector<int64_t> stops = bounds("stop", args.op.inputs.size() - 1);
  const int64_t step = args.op.Int("step");
  return Rewrite(args, [&](SequenceWriter& writer, int64_t i, int64_t begin, int64_t end) {
    const int64_t first = begin + Cut(starts, i, end - begin);
    const int64_t last = std::max(first, begin + Cut(stops, i, end - begin));
    if (step == 1) return writer.Take(0, first, last);
    for (int64_t at = first; at < last; at += std::min(step, last - at)) writer.Take(0, at, at + 1);
  });
}

VarType InferShift(const Operands& in) {
  const int level = in.Level();
  const int64_t shift = in.op().Int("shift");
  LODRT_REQUIRE(in.op().Int("grow") == 0 || (shift >= -kMaxGrowth && shift <= kMaxGrowth),
                "shift is {}, and the limit for sequences that grow is {} either way.", shift,
                kMaxGrowth);
  if (in.size() > 1) {
    in.Require(1, in[0].shape, in[1].depth == level ? level : in[0].depth - 1,
               "one entry for each sequence");
  }
  return in[0];
}

Arrangement ArrangeShift(const KernelArgs& args) {
  const int64_t shift = args.op.Int("shift");
  const bool grow = args.op.Int("grow") != 0;
  const auto fill = [&](SequenceWriter& writer, int64_t i) {
    if (args.op.inputs.size() == 1) return writer.Blank();
    args.In(1).depth() == LevelOf(args) ? writer.TakeRow(1, i) : writer.Take(1, i, i + 1);
  };
  const auto move = [&](SequenceWriter& writer, int64_t i, int64_t begin, int64_t end) {
    const int64_t added = std::abs(grow ? shift : std::clamp(shift, begin - end, end - begin));
    const int64_t dropped = grow ? 0 : added;
    if (shift < 0) writer.Take(0, begin + dropped, end);
    for (int64_t n = 0; n < added; ++n) fill(writer, i);
    if (shift >= 0) writer.Take(0, begin, end - dropped);
  };
  return SharingLevels(args, Rewrite(args, move));
}

const auto kConcat = DefineRearrangement({.type = "sequence_concat",
                                          .inputs = {{"xs", kSameDType | kRepeated}},
                                          .attrs = {{"level", AttrKind::kInt}},
                                          .infer = InferConcat,
                                          .arrange = ArrangeConcat});

const auto kReverse = DefineRearrangement({.type = "sequence_reverse",
                                           .inputs = {{"x", kAnyTensor}},
                                           .attrs = {{"level", AttrKind::kInt}},
                                           .infer = InferReverse,
                                           .arrange = ArrangeReverse});

const auto kSlice = DefineRearrangement(
    {.type = "sequence_slice",
     .inputs = {{"x", kAnyTensor}, {"bound", kIntegers | kOptional | kRepeated}},
     .attrs = {{"level", AttrKind::kInt},
               {"start", AttrKind::kInts},
               {"stop", AttrKind::kInts},
               {"step", AttrKind::kInt}},
     .infer = InferSlice,
     .arrange = ArrangeSlice});

const auto kShift = DefineRearrangement(
    {.type = "sequence_shift",
     .inputs = {{"x", kAnyTensor}, {"fill", kSameDType | kOptional}},
     .attrs = {{"level", AttrKind::kInt}, {"shift", AttrKind::kInt}, {"grow", AttrKind::kInt}},
     .infer = InferShift,
     .arrange = ArrangeShift});

// No stream could keep more entries than this.
constexpr int64_t kMaxReach = int64_t{1} << 30;

// A slice slides along only if it counts its start from the front, and its stop from the end.
TimeDependence SliceAlongTime(const Program& /*program*/, const Op& op) {
  if (op.inputs.size() > 1) return TimeDependence::Kind::kWhole;
  const int64_t start = op.Ints("start")[0];
  const int64_t stop = op.Ints("stop")[0] == INT64_MAX ? 0 : op.Ints("stop")[0];
  if (start < 0 || stop > 0 || op.Ints("stop")[0] == 0 || stop < -kMaxReach ||
      std::max(start, op.Int("step")) > kMaxReach)
    return TimeDependence::Kind::kWhole;
  return Reach{.stride = op.Int("step"), .first = start, .last = start - stop};
}

TimeDependence ShiftAlongTime(const Program& /*program*/, const Op& op) {
  const int64_t shift = op.Int("shift");
  if (shift < -kMaxReach || shift > kMaxReach) return TimeDependence::Kind::kWhole;
  const int64_t back = std::max<int64_t>(shift, 0);
  return Reach{.first = -back, .last = op.Int("grow") != 0 ? -back : back - shift};
}

const bool kAlongTime = DefineTimeDependence("sequence_slice", SliceAlongTime) &&
                        DefineTimeDependence("sequence_shift", ShiftAlongTime);

}  // namespace
}  // namespace lodrt
