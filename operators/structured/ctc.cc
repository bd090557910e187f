// Connectionist temporal classification (Graves et al., 2006), on the innermost sequences.
//   ctc_loss:          minus the log of the summed probability of all alignments of the labels.
//   ctc_loss_grad:     its gradient on the log-probabilities.
//   ctc_greedy_decode: the best class of each frame, through ctc_collapse.
//   ctc_collapse:      ids without repeats, and then without blanks.
//   ctc_beam_search:   a list of likely labels for each sequence, best first, and their scores.
// Labels that do not fit their frames, even if there are none, have an infinite loss, or 0 with
// `zero_infinity`, and a zero gradient.

#include <utility>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/expr.h"
#include "operators/primitives/search.h"
#include "operators/primitives/segmented_reduce.h"
#include "operators/structured/ctc_kernels.h"
#include "operators/structured/ctc_prefix_search.h"

namespace lodrt {
namespace {

[[noreturn]] void RaiseBlankLabel(int64_t sequence, int64_t label) {
  Fail(ErrorKind::kValue,
       "sequence {} of the labels has the label {}, which is the blank. Keep that id for the blank "
       "alone, or choose another with blank=.",
       sequence, label);
}

// The levels above the innermost, which all inputs must share.
LoD OuterLevels(const KernelArgs& args) {
  LoD outer = args.In(0).lod().Outer(args.In(0).depth() - 1);
  for (size_t i = 1; i < args.op.inputs.size(); ++i) {
    LODRT_REQUIRE(args.In(i).lod().StartsWith(outer),
                  "\"{}\" and \"{}\" have different outer sequences, {}.", args.InputName(0),
                  args.InputName(i), outer.DescribeDifference(args.In(i).lod()));
  }
  return outer;
}

template <bool kGradient>
void Align(const KernelArgs& args) {
  const Device& device = args.context.device;
  const LoDTensor& scores = args.In(0);
  const LoDTensor& labels = args.In(1);
  const LoD outer = OuterLevels(args);
  const Offsets& frames = scores.lod()[outer.depth()];
  const Offsets& targets = labels.lod()[outer.depth()];
  const int64_t sequences = std::ssize(frames) - 1;
  const LoDTensor& out =
      kGradient ? args.Allocate(scores.rows(), scores.lod()) : args.Allocate(sequences, outer);

  Offsets places = {0};
  LoDTensor history;
  if (kGradient) {
    for (int64_t i = 0; i < sequences; ++i) {
      places.push_back(places.back() +
                       (frames[i + 1] - frames[i]) * (2 * (targets[i + 1] - targets[i]) + 1));
    }
    history = device.Empty(DType::kFloat64, {2}, places.back());
    device.Zero(out.data(), out.bytes());
  }
  const DeviceIndex frame_offsets(device, frames);
  const DeviceIndex label_offsets(device, targets);
  const DeviceIndex history_offsets(device, places);
  const int64_t states = 2 * Longest(targets) + 1;
  const int64_t state_cost = 256 * (1 + scores.rows() / std::max<int64_t>(sequences, 1));
  VisitFloat(scores.dtype(), [&]<typename T>() {
    ForRows(args.context,
            {sequences, states, state_cost, states * kernels::Ctc<T>::kScratchPerState},
            kernels::Ctc<T>{.out = out.data<T>(),
                            .scores = scores.data<T>(),
                            .frame_offsets = frame_offsets.data(),
                            .labels = {labels.data(), labels.dtype()},
                            .label_offsets = label_offsets.data(),
                            .classes = scores.width(),
                            .blank = args.op.Int("blank"),
                            .zero_infinity = !kGradient && args.op.Int("zero_infinity") != 0,
                            .bad_label = device.Sink(args.op, RaiseBadLabel),
                            .blank_label = device.Sink(args.op, RaiseBlankLabel),
                            .weights = kGradient ? args.In(2).data<T>() : nullptr,
                            .history = history.data<WideProbability>(),
                            .history_offsets = history_offsets.data()});
  });
}

// The result has a LoD of its own, and LoDs live on the host. So on a GPU this waits for the ids.
void Collapse(const KernelArgs& args) {
  const Device& device = args.context.device;
  const std::vector<int64_t> ids = IdsOnHost(device, args.In(0));
  const Offsets& frames = args.In(0).lod()[args.In(0).depth() - 1];
  const int64_t blank = args.op.Int("blank");
  Indices kept;
  Offsets offsets = {0};
  for (size_t i = 0; i + 1 < frames.size(); ++i) {
    int64_t previous = blank;
    for (int64_t frame = frames[i]; frame < frames[i + 1]; ++frame) {
      if (std::exchange(previous, ids[frame]) != ids[frame] && ids[frame] != blank)
        kept.push_back(ids[frame]);
    }
    offsets.push_back(std::ssize(kept));
  }
  const LoDTensor out(DType::kInt64, {}, std::ssize(kept),
                      OuterLevels(args).With(std::move(offsets)), Borrow(kept.data()));
  args.Set(device.Own(device.FromHost(out)));
}

void InferCollapse(InferContext& ctx) {
  ResolveLevel(-1, ctx.In(0).depth, ctx.Describe(0));
  LODRT_REQUIRE(ctx.In(0).shape.empty(), "{} needs one id in a row.", ctx.Describe(0));
  ctx.Output({DType::kInt64, {}, ctx.In(0).depth});
}

Vars ExpandDecode(Builder& builder, const Op& op, const Vars& inputs) {
  return {Expr(builder, inputs[0])
              .Apply("argmax", {}, {{"axis", 0}})
              .Apply("ctc_collapse", {}, op.attrs)};
}

// On a GPU this waits for the scores, as Collapse does for its ids.
template <typename T>
void SearchBeams(const KernelArgs& args) {
  const LoDTensor scores = args.context.device.ToHost(args.In(0));
  const Offsets& frames = scores.lod()[scores.depth() - 1];
  const int64_t sequences = std::ssize(frames) - 1;
  const CtcSearchOptions options{scores.width(), args.op.Int("blank"), args.op.Int("beam_size"),
                                 args.op.Int("n_best")};
  CappedVector<CappedVector<CtcHypothesis>> found(sequences);
  const int64_t cost = 1024 * (1 + scores.rows() / (sequences + 1));
  args.context.ParallelFor(sequences, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      found[i] = SearchCtcPrefixes(scores.data<T>() + frames[i] * options.classes,
                                   frames[i + 1] - frames[i], options);
    }
  });

  Indices labels;
  CappedVector<T> totals;
  Offsets lists = {0};
  Offsets words = {0};
  for (const auto& list : found) {
    for (const CtcHypothesis& hypothesis : list) {
      labels.insert(labels.end(), hypothesis.labels.begin(), hypothesis.labels.end());
      totals.push_back(static_cast<T>(hypothesis.score));
      words.push_back(std::ssize(labels));
    }
    lists.push_back(std::ssize(totals));
  }
  const LoD hypotheses = OuterLevels(args).With(std::move(lists));
  SetRows(args, 0, labels, hypotheses.With(std::move(words)));
  SetRows(args, 1, totals, hypotheses);
}

// Returns the innermost level.
int CheckScores(const InferContext& ctx) {
  const VarType& scores = ctx.In(0);
  const int level = ResolveLevel(-1, scores.depth, ctx.Describe(0));
  LODRT_REQUIRE(scores.shape.size() == 1,
                "{} has the row shape {}, but needs one score for each class.", ctx.Describe(0),
                FormatShape(scores.shape));
  if (const int64_t blank = ctx.op().Int("blank"); blank < 0 || blank >= scores.shape[0]) {
    Fail(ErrorKind::kIndex, "the blank {} is out of range: there are {} classes, numbered from 0.",
         blank, scores.shape[0]);
  }
  return level;
}

// Returns the type of the losses.
VarType CheckLabels(const InferContext& ctx) {
  const int level = CheckScores(ctx);
  LODRT_REQUIRE(ctx.In(1).depth == ctx.In(0).depth && ctx.In(1).width() == 1,
                "{} is {}, but needs one id in a row and lod_level={}, as the scores have.",
                ctx.Describe(1), ctx.In(1).ToString(), ctx.In(0).depth);
  return {ctx.In(0).dtype, {}, level};
}

void InferGradient(InferContext& ctx) {
  LODRT_REQUIRE(ctx.In(2) == CheckLabels(ctx), "{} is not the gradient of the losses.",
                ctx.Describe(2));
  ctx.Output(ctx.In(0));
}

void InferSearch(InferContext& ctx) {
  const int depth = CheckScores(ctx) + 1;
  LODRT_REQUIRE(depth < kMaxLoDDepth, "the limit is {} LoD levels.", kMaxLoDDepth);
  LODRT_REQUIRE(ctx.op().Int("beam_size") > 0 && ctx.op().Int("n_best") > 0,
                "beam_size and n_best must be at least 1.");
  ctx.Output({DType::kInt64, {}, depth + 1});
  ctx.Output({ctx.In(0).dtype, {}, depth});
}

void Gradient(const GradContext& g) {
  g.Add(0, [&] {
    return In(g).Apply("ctc_loss_grad", {In(g, 1), Grad(g)}, {{"blank", g.op().Int("blank")}});
  });
}

DefineOp Define(const char* type) {
  return DefineOp(type).Input("scores", kFloats).Attr("blank", AttrKind::kInt);
}

const auto kLoss = Define("ctc_loss")
                       .Input("labels", kIntegers)
                       .Attr("zero_infinity", AttrKind::kInt)
                       .Infer([](InferContext& ctx) { ctx.Output(CheckLabels(ctx)); })
                       .Gradient(Gradient)
                       .Kernel(Align<false>);

const auto kLossGradient = Define("ctc_loss_grad")
                               .Input("labels", kIntegers)
                               .Input("gradient")
                               .Infer(InferGradient)
                               .Kernel(Align<true>);

const auto kDecode = Define("ctc_greedy_decode")
                         .Infer([](InferContext& ctx) {
                           ctx.Output({DType::kInt64, {}, CheckScores(ctx) + 1});
                         })
                         .Expand(ExpandDecode);

const auto kSearch =
    Define("ctc_beam_search")
        .Attr("beam_size", AttrKind::kInt)
        .Attr("n_best", AttrKind::kInt)
        .Infer(InferSearch)
        .Kernel([](const KernelArgs& args) {
          VisitFloat(args.In(0).dtype(), [&]<typename T>() { SearchBeams<T>(args); });
        });

const auto kCollapse = DefineOp("ctc_collapse")
                           .Input("ids", kIntegers)
                           .Attr("blank", AttrKind::kInt)
                           .Infer(InferCollapse)
                           .Kernel(Collapse);

const bool kAlongTime = DefineTimeDependence("ctc_loss", OfInnermostSequences) &&
                        DefineTimeDependence("ctc_greedy_decode", OfInnermostSequences) &&
                        DefineTimeDependence("ctc_collapse", OfInnermostSequences);

}  // namespace
}  // namespace lodrt
