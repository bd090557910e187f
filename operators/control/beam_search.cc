// The two operators that a `while` needs to search. A beam is a sequence of hypotheses for each
// source, best first. A source whose hypotheses have all ended has an empty beam from then on, and
// a sample whose sources have all ended may be left out of the later beams.
//
// beam_step:    the next beam, from the best continuations of each hypothesis that is still going.
//               Those that have ended keep their scores, and compete for their places. It also
//               gives, for each that goes on, its token and which of the earlier ones it continues.
// beam_results: each source's last beam, traced back through an array of the beams of all steps.
//
// They decide the LoD of their outputs, and LoDs live on the host. So they work there, on the few
// numbers that top_k has left, and wait for a GPU.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "framework/ir/op_registry.h"
#include "operators/primitives/move.h"
#include "operators/primitives/search.h"

namespace lodrt {
namespace {

// A row of a beam. All zeros start a search.
struct Hypothesis {
  double score;
  double parent;  // Its place in the source's beam of the step before.
  double token;   // What this step added to it, or -1.
  double ended;
};

VarType BeamType(int depth) { return {DType::kFloat64, {4}, depth}; }

void InferStep(InferContext& ctx) {
  const int depth = ctx.In(0).depth;
  const VarType& tokens = ctx.In(1);
  const VarType& room = ctx.In(3);
  LODRT_REQUIRE(depth > 0 && ctx.In(0) == BeamType(depth) && tokens.depth == depth &&
                    tokens.shape.size() == 1 && ctx.In(2).depth == depth &&
                    ctx.In(2).shape == tokens.shape,
                "it takes a beam, and equally many tokens and scores for each hypothesis.");
  LODRT_REQUIRE(room.width() == 1 && (!room.has_rows() || room.depth == depth - 1),
                "{} is {}, but must be one number, or one for each source.", ctx.Describe(3),
                room.ToString());
  LODRT_REQUIRE(ctx.op().Int("beam_size") > 0, "beam_size must be at least 1.");
  ctx.Output(BeamType(depth));
  ctx.Output({DType::kInt64, {}, depth});
  ctx.Output({DType::kInt64, {}, depth});
}

class BeamStep {
 public:
  explicit BeamStep(const KernelArgs& args)
      : args_(args),
        beam_(args.context.device.ToHost(args.In(0))),
        tokens_(IdsOnHost(args.context.device, args.In(1))),
        scores_(args.context.device.ToHost(args.In(2))),
        room_(IdsOnHost(args.context.device, args.In(3))),
        level_(beam_.depth() - 1),
        end_(args.op.Int("end")) {}

  void Run() {
    const LoD outer = beam_.lod().Outer(level_);
    const bool shared_room = !args_.In(3).has_rows();
    LODRT_REQUIRE(scores_.lod().StartsWith(outer) && scores_.lod() == args_.In(1).lod() &&
                      (shared_room || args_.In(3).lod() == outer),
                  "its inputs belong to different sources.");
    CappedVector<Hypothesis> next;
    Indices tokens;
    Indices continued;
    Offsets next_offsets = {0};
    Offsets going_offsets = {0};
    for (int64_t source = 0; source < beam_.NumEntries(level_); ++source) {
      Offer(source, room_[shared_room ? 0 : source]);
      const auto kept = std::min(std::ssize(candidates_), args_.op.Int("beam_size"));
      std::ranges::partial_sort(candidates_, candidates_.begin() + kept, Precedes);
      for (const Candidate& candidate : std::span(candidates_).first(kept)) {
        next.push_back(candidate.hypothesis);
        if (candidate.hypothesis.ended != 0) continue;
        tokens.push_back(candidate.token);
        continued.push_back(candidate.continues);
      }
      next_offsets.push_back(std::ssize(next));
      going_offsets.push_back(std::ssize(tokens));
    }
    const LoD going = outer.With(std::move(going_offsets));
    SetRows(args_, 0, next, outer.With(std::move(next_offsets)));
    SetRows(args_, 1, tokens, going);
    SetRows(args_, 2, continued, going);
  }

 private:
  struct Candidate {
    Hypothesis hypothesis;
    int64_t token;
    int64_t continues;  // Counted among the hypotheses that were going.
    size_t order;
  };

  static bool Precedes(const Candidate& a, const Candidate& b) {
    if (IsBetter(a.hypothesis.score, b.hypothesis.score)) return true;
    return !IsBetter(b.hypothesis.score, a.hypothesis.score) && a.order < b.order;
  }

  // Lists what may enter the next beam of a source that has room for so many more tokens.
  void Offer(int64_t source, int64_t room) {
    candidates_.clear();
    const Offsets& offsets = beam_.lod()[level_];
    const std::span beam(beam_.data<Hypothesis>() + offsets[source],
                         offsets[source + 1] - offsets[source]);
    const int64_t first_row = scores_.lod()[level_][source];
    const int64_t rows = scores_.lod()[level_][source + 1] - first_row;
    LODRT_REQUIRE(std::ranges::count(beam, 0.0, &Hypothesis::ended) == rows,
                  "source {} has scores for {} hypotheses, which are not those still going.",
                  source, rows);
    int64_t going = 0;
    for (size_t place = 0; rows > 0 && place < beam.size(); ++place) {
      const auto offer = [&](double score, int64_t token, bool ended) {
        candidates_.push_back({{score, static_cast<double>(place), static_cast<double>(token),
                                static_cast<double>(ended)},
                               token,
                               going,
                               candidates_.size()});
      };
      if (beam[place].ended != 0 || room <= 0) {
        offer(beam[place].score, -1, true);
        continue;
      }
      const int64_t first = (first_row + going) * scores_.width();
      for (int64_t i = first; i < first + scores_.width(); ++i) {
        const double score = VisitFloat(
            scores_.dtype(), [&]<typename T>() -> double { return scores_.data<T>()[i]; });
        const bool ends = tokens_[i] == end_;
        if (score != -std::numeric_limits<double>::infinity())
          offer(beam[place].score + score, ends ? -1 : tokens_[i], ends || room == 1);
      }
      ++going;
    }
  }

  const KernelArgs& args_;
  const LoDTensor beam_;
  const std::vector<int64_t> tokens_;
  const LoDTensor scores_;
  const std::vector<int64_t> room_;
  const int level_;
  const int64_t end_;
  CappedVector<Candidate> candidates_;
};

void InferResults(InferContext& ctx) {
  const int depth = ctx.In(1).depth;
  LODRT_REQUIRE(depth > 0 && ctx.In(1) == BeamType(depth) && ctx.In(0) == ctx.In(1).AsArray(),
                "it takes an array of beams, and the beam that the search started from.");
  LODRT_REQUIRE(depth < kMaxLoDDepth, "the limit is {} LoD levels.", kMaxLoDDepth);
  LODRT_REQUIRE(ctx.op().Int("n_best") > 0, "n_best must be at least 1.");
  ctx.Output({DType::kInt64, {}, depth + 1});
  ctx.Output({DType::kFloat64, {}, depth});
}

struct Result {
  double score;
  Indices tokens;
};

// The beams of one source, from its first step to its last.
using Trail = CappedVector<std::span<const Hypothesis>>;

// Of the `sources` that `beam` holds, those of the samples in which a hypothesis is still going.
Indices SourcesGoing(const LoDTensor& beam, const Indices& sources) {
  const int level = beam.depth() - 1;
  const Offsets rows = beam.lod().RowOffsets(0);
  const auto first_source = [&](int64_t entry) {
    for (int outer = 0; outer < level; ++outer) entry = beam.lod()[outer][entry];
    return sources.begin() + entry;
  };
  Indices going;
  for (int64_t sample = 0; sample < beam.NumEntries(0); ++sample) {
    const std::span hypotheses(beam.data<Hypothesis>() + rows[sample],
                               rows[sample + 1] - rows[sample]);
    if (std::ranges::count(hypotheses, 0.0, &Hypothesis::ended) > 0)
      going.insert(going.end(), first_source(sample), first_source(sample + 1));
  }
  return going;
}

CappedVector<Trail> TrailsOf(std::span<const LoDTensor> beams, int64_t count) {
  CappedVector<Trail> trails(count);
  Indices sources(count);
  std::iota(sources.begin(), sources.end(), 0);
  for (size_t step = 0; step < beams.size(); ++step) {
    const Offsets& offsets = beams[step].lod()[beams[step].depth() - 1];
    if (step > 0 && offsets.size() != sources.size() + 1)
      sources = SourcesGoing(beams[step - 1], sources);
    LODRT_REQUIRE(offsets.size() == sources.size() + 1, "the beams belong to different sources.");
    for (size_t i = 0; i < sources.size(); ++i) {
      if (const int64_t size = offsets[i + 1] - offsets[i]; size > 0)
        trails[sources[i]].emplace_back(beams[step].data<Hypothesis>() + offsets[i], size);
    }
  }
  return trails;
}

// The tokens of the hypothesis at `place` in the last beam of a source.
Indices Trace(const Trail& trail, int64_t source, double place) {
  Indices tokens;
  for (auto beam = trail.rbegin(); beam != trail.rend(); ++beam) {
    LODRT_REQUIRE(place >= 0 && place < static_cast<double>(beam->size()),
                  "a hypothesis of source {} has no parent.", source);
    const Hypothesis& step = (*beam)[static_cast<size_t>(place)];
    if (step.token >= 0 && step.token < 0x1p63) tokens.push_back(static_cast<int64_t>(step.token));
    place = step.parent;
  }
  std::ranges::reverse(tokens);
  return tokens;
}

void Results(const KernelArgs& args) {
  const auto& array = std::get<TensorArray>(args.Get(0));
  const int level = args.In(1).depth() - 1;
  const int64_t sources = args.In(1).NumEntries(level);
  const LoD outer = args.In(1).lod().Outer(level);
  std::vector<LoDTensor> beams;
  beams.reserve(array.size());
  for (int64_t step = 0; step < array.size(); ++step)
    beams.push_back(args.context.device.ToHost(array[step]));
  const CappedVector<Trail> trails = TrailsOf(beams, sources);

  Indices tokens;
  CappedVector<double> scores;
  Offsets lists = {0};
  Offsets sentences = {0};
  for (int64_t source = 0; source < sources; ++source) {
    CappedVector<Result> results;
    const Trail& trail = trails[source];
    for (size_t place = 0; !trail.empty() && place < trail.back().size(); ++place) {
      const Hypothesis& last = trail.back()[place];
      if (last.ended == 0) continue;  // It had no way on.
      auto traced = Trace(trail, source, static_cast<double>(place));
      const double divisor = std::pow(traced.size() + 1, args.op.Float("length_penalty"));
      results.push_back({last.score / divisor, std::move(traced)});
    }
    std::ranges::stable_sort(results, IsBetter, &Result::score);
    results.resize(std::min(std::ssize(results), args.op.Int("n_best")));
    for (const Result& result : results) {
      tokens.insert(tokens.end(), result.tokens.begin(), result.tokens.end());
      scores.push_back(result.score);
      sentences.push_back(std::ssize(tokens));
    }
    lists.push_back(std::ssize(scores));
  }
  const LoD hypotheses = outer.With(std::move(lists));
  SetRows(args, 0, tokens, hypotheses.With(std::move(sentences)));
  SetRows(args, 1, scores, hypotheses);
}

const auto kStep = DefineOp("beam_step")
                       .Input("beam")
                       .Input("tokens", kIntegers)
                       .Input("scores", kFloats)
                       .Input("room", kIntegers)
                       .Attr("beam_size", AttrKind::kInt)
                       .Attr("end", AttrKind::kInt)
                       .Infer(InferStep)
                       .Kernel([](const KernelArgs& args) { BeamStep(args).Run(); });

const auto kResults = DefineOp("beam_results")
                          .Role(BatchRole::kRestores)
                          .SkipsSampleCheck()
                          .Input("beams", kArrayOnly)
                          .Input("start")
                          .Attr("n_best", AttrKind::kInt)
                          .Attr("length_penalty", AttrKind::kFloat)
                          .Infer(InferResults)
                          .Kernel(Results);

}  // namespace
}  // namespace lodrt
