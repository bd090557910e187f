// Connectionist temporal classification (Graves et al., 2006), on the innermost sequences.
//   ctc_loss:          minus the log of the summed probability of all alignments of the labels.
//   ctc_loss_grad:     its gradient on the log-probabilities.
//   ctc_greedy_decode: the best class of each frame, without repeats and then without blanks.
// A sequence with no frames has the loss 0. One whose labels do not fit its frames has an infinite
// loss, or 0 with `zero_infinity`. Both have a zero gradient.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "framework/op_registry.h"
#include "operators/expr.h"
#include "operators/primitives/checked_id.h"
#include "operators/primitives/map_rows.h"
#include "operators/primitives/scalar_math.h"

namespace lodrt {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int64_t kFrameCost = 8192;  // Of a few dozen states, each with a logarithm.

double LogAdd(double a, double b) {
  if (a < b) std::swap(a, b);
  // Past this gap, the smaller term is below double precision.
  return b == kNever || a - b > 37 ? a : a + std::log1p(std::exp(b - a));
}

// The alignments of one sequence. A state is a place in "blank, label, blank, ..., blank".
template <typename T>
class Lattice {
 public:
  Lattice(const KernelArgs& args, int64_t sequence, int64_t begin, int64_t end)
      : classes_(args.In(0).width()),
        scores_(args.In(0).data<T>() + begin * classes_),
        frames_(end - begin) {
    const LoDTensor& labels = args.In(1);
    const Offsets& offsets = labels.lod()[labels.depth() - 1];
    const int64_t blank = args.op.Int("blank");
    states_.push_back(blank);
    for (int64_t at = offsets[sequence]; at < offsets[sequence + 1]; ++at) {
      const int64_t label = VisitInteger(
          labels.dtype(), [&]<typename Id>() -> int64_t { return labels.data<Id>()[at]; });
      LODRT_REQUIRE(
          label != blank,
          "sequence {} of \"{}\" has the label {}, which is the blank. Keep that id for the "
          "blank alone, or choose another with blank=.",
          sequence, args.InputName(1), label);
      states_.insert(states_.end(), {CheckedId(label, classes_, "label", "classes"), blank});
    }
  }

  // The log-probability of the labels. `history`, if given, gets that of every frame and state.
  double Forward(double* history = nullptr) const {
    std::vector<double> reach(states_.size(), kNever);
    reach[0] = 0;
    for (int64_t frame = 0; frame < frames_; ++frame) {
      for (int64_t s = size() - 1; s >= 0; --s) {
        const double moved = s == 0         ? kNever
                             : CanSkipTo(s) ? LogAdd(reach[s - 1], reach[s - 2])
                                            : reach[s - 1];
        reach[s] = LogAdd(reach[s], moved) + Score(frame, s);
      }
      if (history != nullptr) history = std::ranges::copy(reach, history).out;
    }
    return size() == 1 ? reach.back() : LogAdd(reach.back(), reach[size() - 2]);
  }

  // Subtracts `weight` times the share of the alignments that put each class at each frame.
  void Backward(T* out, double weight) const {
    const LoDTensor history = LoDTensor::OnHost(DType::kFloat64, {size()}, frames_);
    const double total = Forward(history.data<double>());
    if (total == kNever) return;
    std::vector<double> rest(states_.size(),
                             kNever);  // Of finishing from a state, after its frame.
    std::fill(rest.end() - std::min<int64_t>(2, size()), rest.end(), 0);
    for (int64_t frame = frames_ - 1; frame >= 0; --frame) {
      for (int64_t s = 0; s < size(); ++s) {
        const double share = history.data<double>()[frame * size() + s] + rest[s] - total;
        if (share != kNever)
          out[frame * classes_ + states_[s]] -= static_cast<T>(weight * std::exp(share));
        rest[s] += Score(frame, s);
      }
      for (int64_t s = 0; s + 1 < size(); ++s) {
        const bool skips = s + 2 < size() && CanSkipTo(s + 2);
        rest[s] = LogAdd(rest[s], skips ? LogAdd(rest[s + 1], rest[s + 2]) : rest[s + 1]);
      }
    }
  }

 private:
  int64_t size() const { return std::ssize(states_); }
  double Score(int64_t frame, int64_t state) const {
    return scores_[frame * classes_ + states_[state]];
  }

  // A blank can be left out, unless it parts two equal labels.
  bool CanSkipTo(int64_t state) const { return state >= 2 && states_[state] != states_[state - 2]; }

  int64_t classes_;
  const T* scores_;
  int64_t frames_;
  std::vector<int64_t> states_;
};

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

void Loss(const KernelArgs& args) {
  const LoDTensor& scores = args.In(0);
  const int level = scores.depth() - 1;
  const LoDTensor& out = args.Allocate(scores.NumEntries(level), OuterLevels(args));
  const bool zero_infinity = args.op.Int("zero_infinity") != 0;
  VisitFloat(scores.dtype(), [&]<typename T>() {
    MapSegments(
        args.context, scores.lod()[level], kFrameCost, [&](int64_t i, int64_t begin, int64_t end) {
          const double total = Lattice<T>(args, i, begin, end).Forward();
          out.data<T>()[i] =
              begin == end || (zero_infinity && total == kNever) ? 0 : static_cast<T>(-total);
        });
  });
}

void LossGradient(const KernelArgs& args) {
  const LoDTensor& scores = args.In(0);
  const int level = OuterLevels(args).depth();
  const LoDTensor& out = args.Allocate(scores.rows(), scores.lod());
  Cpu().Zero(out.data(), out.bytes());
  VisitFloat(scores.dtype(), [&]<typename T>() {
    MapSegments(args.context, scores.lod()[level], kFrameCost,
                [&](int64_t i, int64_t begin, int64_t end) {
                  Lattice<T>(args, i, begin, end)
                      .Backward(out.data<T>() + begin * out.width(), args.In(2).data<T>()[i]);
                });
  });
}

void Decode(const KernelArgs& args) {
  const LoDTensor& scores = args.In(0);
  const Offsets& frames = scores.lod()[scores.depth() - 1];
  const int64_t blank = args.op.Int("blank");
  std::vector<int64_t> kept;
  Offsets offsets = {0};
  VisitFloat(scores.dtype(), [&]<typename T>() {
    for (size_t i = 0; i + 1 < frames.size(); ++i) {
      int64_t previous = blank;
      for (int64_t frame = frames[i]; frame < frames[i + 1]; ++frame) {
        const int64_t best =
            scalar_math::ArgMax(scores.data<T>() + frame * scores.width(), scores.width());
        if (best != std::exchange(previous, best) && best != blank) kept.push_back(best);
      }
      offsets.push_back(std::ssize(kept));
    }
  });
  const LoDTensor& out =
      args.Allocate(std::ssize(kept), OuterLevels(args).With(std::move(offsets)));
  std::ranges::copy(kept, out.data<int64_t>());
}

// Returns the innermost level.
int CheckScores(const InferContext& ctx) {
  const VarType& scores = ctx.In(0);
  const int level = ResolveLevel(-1, scores.depth, ctx.Describe(0));
  LODRT_REQUIRE(scores.shape.size() == 1,
                "{} has the row shape {}, but needs one score for each class.", ctx.Describe(0),
                FormatShape(scores.shape));
  CheckedId(ctx.op().Int("blank"), scores.shape[0], "blank", "classes");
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
                       .Kernel(Loss);

const auto kLossGradient = Define("ctc_loss_grad")
                               .Input("labels", kIntegers)
                               .Input("gradient")
                               .Infer(InferGradient)
                               .Kernel(LossGradient);

const auto kDecode = Define("ctc_greedy_decode")
                         .Infer([](InferContext& ctx) {
                           ctx.Output({DType::kInt64, {}, CheckScores(ctx) + 1});
                         })
                         .Kernel(Decode);

}  // namespace
}  // namespace lodrt
