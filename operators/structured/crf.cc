// A linear-chain conditional random field (Lafferty et al., 2001), on the innermost sequences. For
// K tags the transition is (K + 2, K): the scores of starting, of ending, and of leaving each tag.
//   crf_loss:      minus the log-probability of the labels.
//   crf_loss_grad: its gradient on the emissions, and each sequence's on the transition.
//   crf_decode:    the tags of the best path. In a tie the lowest wins, from the end backwards.
// An empty sequence has the loss 0, and labels that take a move of -infinity have an infinite one.
// Both have a zero gradient.

#include "framework/autodiff/autodiff.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"
#include "operators/structured/crf_kernels.h"

namespace lodrt {
namespace {

// The first two inputs, which all three operators have.
class Chains {
 public:
  explicit Chains(const KernelArgs& args)
      : emissions_(args.In(0)),
        transition_(args.In(1)),
        offsets_(args.context.device, emissions_.lod()[emissions_.depth() - 1]) {}

  int64_t count() const { return offsets_.size() - 1; }
  LoD outer() const { return emissions_.lod().Outer(emissions_.depth() - 1); }

  template <typename T>
  kernels::CrfScores<T> Scores() const {
    return {emissions_.data<T>(), offsets_.data(), transition_.data<T>(), emissions_.width()};
  }

  Extent Work(int64_t scratch_bytes) const {
    const int64_t tags = emissions_.width();
    const int64_t length = 1 + emissions_.rows() / std::max<int64_t>(count(), 1);
    return {count(), tags, length * (256 + 8 * tags), scratch_bytes};
  }

 private:
  const LoDTensor& emissions_;
  const LoDTensor& transition_;
  DeviceIndex offsets_;
};

template <typename T>
T* Zeroed(const Device& device, const LoDTensor& tensor) {
  device.Zero(tensor.data(), tensor.bytes());
  return tensor.data<T>();
}

template <bool kGradient>
void SumPaths(const KernelArgs& args) {
  const Device& device = args.context.device;
  const LoDTensor& emissions = args.In(0);
  const LoDTensor& labels = args.In(2);
  const Chains chains(args);
  LODRT_REQUIRE(labels.lod() == emissions.lod(),
                "\"{}\" and \"{}\" have different LoDs, {}. Give one label for each row of scores.",
                args.InputName(0), args.InputName(2),
                emissions.lod().DescribeDifference(labels.lod()));
  if (kGradient) {
    LODRT_REQUIRE(args.In(3).lod() == chains.outer() && args.In(3).rows() == chains.count(),
                  "\"{}\" is not the gradient of the losses.", args.InputName(3));
  }

  const int64_t tags = emissions.width();
  const LoDTensor table = device.Empty(DType::kFloat64, {tags}, 1 + 2 * tags);
  auto* const peaks = table.data<double>();
  const kernels::CrfFactors factors{peaks, peaks + tags, peaks + tags + tags * tags};
  VisitFloat(emissions.dtype(), [&]<typename T>() {
    using Crf = kernels::Crf<T>;
    Crf crf{};
    crf.scores = chains.Scores<T>();
    crf.factors = factors;
    crf.labels = {labels.data(), labels.dtype()};
    crf.bad_label = device.Sink(args.op, RaiseBadLabel);
    LoDTensor history;
    if (kGradient) {
      history = device.Empty(DType::kFloat64, {Crf::Step::kArrays, tags}, emissions.rows());
      crf.weights = args.In(3).data<T>();
      crf.history = history.data<double>();
      crf.emission_gradient = Zeroed<T>(device, args.Allocate(emissions.rows(), emissions.lod()));
      crf.transition_gradient = Zeroed<T>(device, args.Allocate(chains.count(), chains.outer(), 1));
    } else {
      crf.losses = args.Allocate(chains.count(), chains.outer()).data<T>();
    }
    ForRows(args.context, {tags, tags, 128}, kernels::CrfFactorize<T>{factors, crf.scores});
    ForRows(args.context, chains.Work(Crf::ScratchBytes(tags, kGradient)), crf);
  });
}

void Decode(const KernelArgs& args) {
  const LoDTensor& emissions = args.In(0);
  const Chains chains(args);
  const LoDTensor& out = args.Allocate(emissions.rows(), emissions.lod());
  const LoDTensor history =
      args.context.device.Empty(DType::kFloat64, emissions.shape(), emissions.rows());
  VisitFloat(emissions.dtype(), [&]<typename T>() {
    ForRows(args.context, chains.Work(0),
            kernels::Viterbi<T>{out.data<int64_t>(), chains.Scores<T>(), history.data<double>()});
  });
}

// Returns the innermost level.
int CheckScores(const InferContext& ctx) {
  const int level = ResolveLevel(-1, ctx.In(0).depth, ctx.Describe(0));
  const Shape& shape = ctx.In(0).shape;
  LODRT_REQUIRE(shape.size() == 1 && shape[0] > 0,
                "{} has the row shape {}, but needs one score for each tag.", ctx.Describe(0),
                FormatShape(shape));
  const Shape expected = {shape[0] + 2, shape[0]};
  LODRT_REQUIRE(ctx.In(1).shape == expected,
                "{} has the shape {}, but {} tags need {}: a row of start scores, a row of end "
                "scores, and a row for the moves from each tag.",
                ctx.Describe(1), FormatShape(ctx.In(1).shape), shape[0], FormatShape(expected));
  return level;
}

// Returns the type of the losses.
VarType CheckLabels(const InferContext& ctx) {
  const int level = CheckScores(ctx);
  LODRT_REQUIRE(ctx.In(2).depth == ctx.In(0).depth && ctx.In(2).width() == 1,
                "{} is {}, but needs one id in a row and lod_level={}, as the emissions have.",
                ctx.Describe(2), ctx.In(2).ToString(), ctx.In(0).depth);
  return {ctx.In(0).dtype, {}, level};
}

void InferGradient(InferContext& ctx) {
  const VarType losses = CheckLabels(ctx);
  LODRT_REQUIRE(ctx.In(3) == losses, "{} is not the gradient of the losses.", ctx.Describe(3));
  ctx.Output(ctx.In(0));
  ctx.Output(losses.WithShape(ctx.In(1).shape));
}

void Gradient(const GradContext& g) {
  const Vars terms =
      g.builder().EmitAll("crf_loss_grad", {g.Input(0), g.Input(1), g.Input(2), g.Grad()}, {});
  g.Add(0, [&] { return terms[0]; });
  g.Add(1, [&] { return terms[1]; });
}

DefineOp Define(const char* type) {
  return DefineOp(type).Input("emissions", kFloats).Input("transition", kRowlessOnly | kSameDType);
}

const auto kLoss = Define("crf_loss")
                       .Input("labels", kIntegers)
                       .Infer([](InferContext& ctx) { ctx.Output(CheckLabels(ctx)); })
                       .Gradient(Gradient)
                       .Kernel(SumPaths<false>);

const auto kLossGradient = Define("crf_loss_grad")
                               .Input("labels", kIntegers)
                               .Input("gradient")
                               .Infer(InferGradient)
                               .Kernel(SumPaths<true>);

const auto kDecode = Define("crf_decode")
                         .Infer([](InferContext& ctx) {
                           ctx.Output({DType::kInt64, {}, CheckScores(ctx) + 1});
                         })
                         .Kernel(Decode);

const bool kAlongTime = DefineTimeDependence("crf_loss", OfInnermostSequences) &&
                        DefineTimeDependence("crf_decode", OfInnermostSequences);

}  // namespace
}  // namespace lodrt
