// Fluid's beam search, which keeps the tree of hypotheses in LoDs. It runs on the host.
//   fluid_beam_search: one step. Each row is a prefix, and each sequence of `level` a source. The
//                      result has the candidates that stay, by source and then by prefix.
//   fluid_beam_decode: from those of every step, each source's hypotheses, best first.

#include <algorithm>
#include <cmath>

#include "framework/ir/op_registry.h"
#include "operators/primitives/move.h"

namespace lodrt::fluid {
namespace {

using Integers = std::vector<int64_t>;

CappedVector<double> ScoresOnHost(const Device& device, const LoDTensor& scores) {
  const LoDTensor host = device.ToHost(scores);
  return VisitFloat(host.dtype(), [&]<typename T>() {
    return CappedVector<double>(host.data<T>(), host.data<T>() + host.size());
  });
}

template <typename Number>
void SetOutput(const KernelArgs& args, size_t i, const CappedVector<Number>& values,
               const LoD& lod) {
  const VarType& type = args.program.Type(args.op.outputs[i]);
  LoDTensor out = LoDTensor::OnHost(type.dtype, type.shape, std::ssize(values), lod);
  VisitNumber(type.dtype, [&]<typename T>() {
    std::ranges::transform(values, out.data<T>(),
                           [](Number value) { return static_cast<T>(value); });
  });
  args.Set(args.context.device.FromHost(std::move(out)), i);
}

// A key that sorts the best first, and NaN last.
double Rank(double score) { return std::isnan(score) ? INFINITY : -score; }

struct Candidate {
  int64_t prefix;
  int64_t id;
  double score;
};

void InferStep(InferContext& ctx) {
  const VarType& scores = ctx.In(0);
  const int level = ctx.Level();
  LODRT_REQUIRE(ctx.op().Int("beam_size") > 0, "beam_size must be at least 1.");
  LODRT_REQUIRE(level + 2 <= kMaxLoDDepth, "{} has too many LoD levels.", ctx.Describe(0));
  for (size_t i = 1; i < ctx.num_inputs(); ++i) {
    const int64_t width = i < 3 ? 1 : scores.width();
    LODRT_REQUIRE(ctx.In(i).width() == width, "{} needs {} numbers in a row.", ctx.Describe(i),
                  width);
  }
  ctx.Output({DType::kInt64, {1}, level + 2});
  ctx.Output({scores.dtype, {1}, level + 2});
  ctx.Output({DType::kInt32, {}, level + 2});
}

void Step(const KernelArgs& args) {
  const Device& device = args.context.device;
  const LoDTensor& all = args.In(0);
  const auto rows_of_samples = [&](const LoDTensor& x) { return x.lod().RowOffsets(0); };
  for (size_t i = 1; i < args.op.inputs.size(); ++i) {
    const LoDTensor& other = args.In(i);
    LODRT_REQUIRE(other.depth() > 0 && rows_of_samples(other) == rows_of_samples(all),
                  "\"{}\" and \"{}\" do not have the same prefixes.", args.InputName(0),
                  args.InputName(i));
  }
  const CappedVector<double> scores = ScoresOnHost(device, all);
  const Integers last_ids = IdsOnHost(device, args.In(1));
  const CappedVector<double> last_scores = ScoresOnHost(device, args.In(2));
  const Integers ids = args.op.inputs.size() > 3 ? IdsOnHost(device, args.In(3)) : Integers();
  const int64_t end_id = args.op.Int("end_id");
  const bool accumulated = args.op.Int("accumulated") != 0;
  const int level = static_cast<int>(args.op.Int("level"));
  const Offsets sources = all.lod().RowOffsets(level);

  Offsets prefixes(all.rows() + 1);
  Indices kept_ids;
  Indices parents;
  CappedVector<double> kept_scores;
  for (size_t source = 0; source + 1 < sources.size(); ++source) {
    CappedVector<Candidate> beam;
    // Of equal scores the later row wins, so rows go in backwards and the sort is stable.
    for (int64_t row = sources[source + 1]; row-- > sources[source];) {
      if (last_ids[row] == end_id) {
        beam.push_back({row, end_id, last_scores[row]});
        continue;
      }
      for (int64_t k = 0, at = row * all.width(); k < all.width(); ++k, ++at) {
        beam.push_back({row, ids.empty() ? k : ids[at],
                        accumulated ? scores[at] : last_scores[row] + std::log(scores[at])});
      }
    }
    std::ranges::stable_sort(beam, {}, [](const Candidate& each) { return Rank(each.score); });
    beam.resize(std::min(std::ssize(beam), args.op.Int("beam_size")));
    if (std::ranges::all_of(beam,
                            [&](const Candidate& each) { return last_ids[each.prefix] == end_id; }))
      continue;
    std::ranges::stable_sort(beam, {}, &Candidate::prefix);
    for (const Candidate& each : beam) {
      ++prefixes[each.prefix + 1];
      kept_ids.push_back(each.id);
      kept_scores.push_back(each.score);
      parents.push_back(each.prefix);
    }
  }
  for (size_t i = 1; i < prefixes.size(); ++i) prefixes[i] += prefixes[i - 1];
  const LoD lod = all.lod().Outer(level).With(sources).With(std::move(prefixes));
  SetOutput(args, 0, kept_ids, lod);
  SetOutput(args, 1, kept_scores, lod);
  SetOutput(args, 2, parents, lod);
}

void InferDecode(InferContext& ctx) {
  const VarType& ids = ctx.In(0);
  const VarType& scores = ctx.In(1);
  LODRT_REQUIRE(IsInteger(ids.dtype) && IsFloat(scores.dtype) && ids.depth == 2 &&
                    scores.depth == 2 && ids.width() == 1 && scores.width() == 1,
                "it takes arrays of ids and of scores, with one number in a row and 2 LoD levels.");
  ctx.Output({DType::kInt64, {}, 2});
  ctx.Output({scores.dtype, {}, 2});
}

// What one step kept.
struct Kept {
  LoD lod;
  Offsets sources;  // In rows.
  Integers ids;
  CappedVector<double> scores;
};

std::vector<Kept> ReadSteps(const KernelArgs& args) {
  const auto& ids = std::get<TensorArray>(args.Get(0));
  const auto& scores = std::get<TensorArray>(args.Get(1));
  LODRT_REQUIRE(ids.size() > 0 && ids.size() == scores.size(),
                "there are {} steps of ids and {} of scores.", ids.size(), scores.size());
  std::vector<Kept> steps;
  for (int64_t i = 0; i < ids.size(); ++i) {
    const LoD& lod = ids[i].lod();
    LODRT_REQUIRE(ids[i].rows() == scores[i].rows() && (i == 0 || lod[0] == steps.back().sources),
                  "the ids of step {} do not fit its scores, or do not continue the step before.",
                  i);
    steps.push_back({lod, lod.RowOffsets(0), IdsOnHost(args.context.device, ids[i]),
                     ScoresOnHost(args.context.device, scores[i])});
  }
  return steps;
}

void Decode(const KernelArgs& args) {
  const std::vector<Kept> steps = ReadSteps(args);
  const int64_t end_id = args.op.Int("end_id");
  Offsets hypotheses = {0};
  Offsets tokens = {0};
  Indices ids;
  CappedVector<double> scores;
  for (size_t source = 0; source + 1 < steps[0].sources.size(); ++source) {
    size_t last = steps.size() - 1;
    while (last > 0 && steps[last].sources[source] == steps[last].sources[source + 1]) --last;
    Indices ends;
    for (int64_t row = steps[last].sources[source]; row < steps[last].sources[source + 1]; ++row)
      ends.push_back(row);
    std::ranges::stable_sort(ends, {}, [&](int64_t row) { return Rank(steps[last].scores[row]); });
    for (int64_t row : ends) {
      for (size_t step = last + 1; step-- > 0;) {
        const Kept& kept = steps[step];
        if (step == last || kept.ids[row] != end_id) {
          ids.push_back(kept.ids[row]);
          scores.push_back(kept.scores[row]);
        }
        row = std::ranges::upper_bound(kept.lod[1], row) - kept.lod[1].begin() - 1;
      }
      std::reverse(ids.begin() + tokens.back(), ids.end());
      std::reverse(scores.begin() + tokens.back(), scores.end());
      tokens.push_back(std::ssize(ids));
    }
    hypotheses.push_back(std::ssize(tokens) - 1);
  }
  const LoD lod = LoD().With(std::move(hypotheses)).With(std::move(tokens));
  SetOutput(args, 0, ids, lod);
  SetOutput(args, 1, scores, lod);
}

const auto kStep = DefineOp("fluid_beam_search")
                       .Input("scores", kFloats | kRowsOnly)
                       .Input("last_ids", kIntegers | kRowsOnly)
                       .Input("last_scores", kFloats | kRowsOnly)
                       .Input("ids", kIntegers | kRowsOnly | kOptional)
                       .Attr("level", AttrKind::kInt)
                       .Attr("beam_size", AttrKind::kInt)
                       .Attr("end_id", AttrKind::kInt)
                       .Attr("accumulated", AttrKind::kInt)
                       .Infer(InferStep)
                       .Kernel(Step);

// A step in which a source has no rows changes nothing for it, so the batch may decide their
// number.
const auto kDecode = DefineOp("fluid_beam_decode")
                         .Role(BatchRole::kRestores)
                         .SkipsSampleCheck()
                         .Input("ids", kArrayOnly)
                         .Input("scores", kArrayOnly)
                         .Attr("end_id", AttrKind::kInt)
                         .Infer(InferDecode)
                         .Kernel(Decode);

}  // namespace
}  // namespace lodrt::fluid
