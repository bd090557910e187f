// Operators that choose entries of `level`, each with all that is nested in it.
//   sequence_gather: those that an index names, counted within each sequence.
//                      [[a b c] [d]] by [[2 2 0] []] -> [[c c a] []]
//   sequence_repeat: the one entry that x has for each sequence of `like`, once for each entry of
//                    that sequence.
//                      [[a b] [c]] like [[. .] []] -> [[[a b] [a b]] []]

#include "operators/primitives/move.h"
#include "operators/sequence/arrangement.h"

namespace lodrt {
namespace {

VarType InferGather(const Operands& in) {
  in.RequireNumbers(1, in.Level() + 1, "a sequence of positions for each sequence of x");
  return in[0];
}

// The index decides the result's LoD, and LoDs live on the host. So on a GPU this waits for it.
Arrangement ArrangeGather(const KernelArgs& args) {
  const int level = LevelOf(args);
  SequenceWriter writer(args, SharedLevels(args, level), args.In(0).depth() - level - 1);
  const Offsets& entries = args.In(0).lod()[level];
  const Offsets& picks = args.In(1).lod()[level];
  const std::vector<int64_t> index = IdsOnHost(args.context.device, args.In(1));
  for (size_t i = 0; i + 1 < entries.size(); ++i) {
    const int64_t length = entries[i + 1] - entries[i];
    for (int64_t row = picks[i]; row < picks[i + 1]; ++row) {
      if (index[row] < 0 || index[row] >= length) {
        Fail(ErrorKind::kIndex,
             "\"{}\" asks for entry {} of sequence {} of \"{}\", which has {} entries, numbered "
             "from 0.",
             args.InputName(1), index[row], i, args.InputName(0), length);
      }
      writer.Take(0, entries[i] + index[row], entries[i] + index[row] + 1);
    }
    writer.EndSequence();
  }
  return writer.Finish();
}

VarType InferRepeat(const Operands& in) {
  const int level = in.Level(1);
  LODRT_REQUIRE(in[0].depth >= level,
                "{} has {} LoD levels, so it has no entry for each sequence of level {} of {}. "
                "Choose a coarser level, or leave the level out to spread it over all rows.",
                in.Describe(0), in[0].depth, level, in.Describe(1));
  return Deepened(in[0], in[0].depth + 1);
}

Arrangement ArrangeRepeat(const KernelArgs& args) {
  const int level = LevelOf(args);
  SequenceWriter writer(args, SharedLevels(args, level), args.In(0).depth() - level);
  const Offsets& copies = args.In(1).lod()[level];
  for (int64_t i = 0; i + 1 < std::ssize(copies); ++i) {
    for (int64_t copy = copies[i]; copy < copies[i + 1]; ++copy) writer.Take(0, i, i + 1);
    writer.EndSequence();
  }
  return writer.Finish();
}

const auto kGather = DefineRearrangement({.type = "sequence_gather",
                                          .inputs = {{"x", kAnyTensor}, {"index", kIntegers}},
                                          .attrs = {{"level", AttrKind::kInt}},
                                          .infer = InferGather,
                                          .arrange = ArrangeGather});

const auto kRepeat = DefineRearrangement({.type = "sequence_repeat",
                                          .inputs = {{"x", kRowsOnly}, {"like", kAnyTensor}},
                                          .attrs = {{"level", AttrKind::kInt}},
                                          .infer = InferRepeat,
                                          .arrange = ArrangeRepeat});

}  // namespace
}  // namespace lodrt
