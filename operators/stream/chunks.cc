// The bookkeeping of a model that was saved as a stream. Each result is an int64 for each sample.
//   stream_phase:  the phase after this chunk: 0 before the first, 1 from then on, and 2 once `end`
//                  has been true. It refuses entries that come after that.
//   stream_window: for a window with that Reach, which runs on `past` joined to `chunk`. Its new
//                  outputs are those from the first result to the second. The third is the first
//                  entry that later ones need.
//   stream_cut:    the most entries that all of `chunks` have, in multiples of `unit`. At the end,
//                  more than any has.
// They work on lengths, which live on the host. So on a GPU they wait for the phase.

#include <algorithm>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/primitives/move.h"

namespace lodrt {
namespace {

enum Phase : int64_t { kFresh, kRunning, kEnded };

// Far more than any window has, and little enough for no product to overflow.
constexpr int64_t kMaxReach = int64_t{1} << 40;
constexpr int64_t kMaxUpsampling = int64_t{1} << 20;

const VarType kCounter{DType::kInt64, {}, 0};

// The first `counters` inputs have an int64 for each sample, and those from `first_chunk`
// sequences.
void CheckInputs(const InferContext& ctx, size_t counters, size_t first_chunk) {
  for (size_t i = 0; i < counters; ++i)
    LODRT_REQUIRE(ctx.In(i) == kCounter, "{} must be {}.", ctx.Describe(i), kCounter.ToString());
  for (size_t i = first_chunk; i < ctx.num_inputs(); ++i)
    LODRT_REQUIRE(ctx.In(i).depth > 0, "{} must have a sequence for each sample.", ctx.Describe(i));
}

int64_t Length(const KernelArgs& args, size_t input, int64_t sample) {
  const Offsets& offsets = args.In(input).lod()[0];
  return offsets[sample + 1] - offsets[sample];
}

// Sets output i to number(sample) for each sample.
void Give(const KernelArgs& args, size_t i, const auto& number) {
  LoDTensor out = LoDTensor::OnHost(DType::kInt64, {}, args.In(0).rows());
  for (int64_t sample = 0; sample < out.rows(); ++sample)
    out.data<int64_t>()[sample] = number(sample);
  args.Set(args.context.device.FromHost(std::move(out)), i);
}

void InferPhase(InferContext& ctx) {
  CheckInputs(ctx, 1, 2);
  LODRT_REQUIRE(ctx.In(1) == (VarType{DType::kBool, {}, 0}), "{} must have a bool for each sample.",
                ctx.Describe(1));
  ctx.Output(kCounter);
}

void Advance(const KernelArgs& args) {
  const std::vector<int64_t> phases = IdsOnHost(args.context.device, args.In(0));
  const LoDTensor ends = args.context.device.ToHost(args.In(1));
  Give(args, 0, [&](int64_t sample) {
    if (phases[sample] != kEnded) return ends.data<uint8_t>()[sample] != 0 ? kEnded : kRunning;
    for (size_t i = 2; i < args.op.inputs.size(); ++i) {
      LODRT_REQUIRE(Length(args, i, sample) == 0,
                    "sample {} has more of \"{}\", but its stream has ended. To start another, "
                    "leave out its states.",
                    sample, args.InputName(i));
    }
    return kEnded;
  });
}

Reach ReachOf(const Op& op) {
  return {op.Int("stride"), op.Int("upsampling"), op.Int("first"),
          op.Int("last"),   op.Int("least"),      op.Int("period")};
}

void InferWindow(InferContext& ctx) {
  CheckInputs(ctx, 2, 2);
  const auto [stride, upsampling, first, last, least, period] = ReachOf(ctx.op());
  LODRT_REQUIRE(std::min({stride, upsampling, least, period}) >= 1 &&
                    upsampling <= kMaxUpsampling && first >= -kMaxReach && first <= last &&
                    std::max({stride, last, least}) <= kMaxReach,
                "its window is out of range. It may reach at most {} entries.", kMaxReach);
  for (int i = 0; i < 3; ++i) ctx.Output(kCounter);
}

// Whole strides can go, as long as the rest looks like a stream of its own that has given all the
// same outputs but those of the strides.
int64_t FirstNeeded(const Reach& reach, int64_t entries) {
  const int64_t given = reach.Ready(entries);
  const int64_t read =
      (given * reach.stride + reach.first + reach.upsampling - 1) / reach.upsampling;
  const int64_t strides =
      std::min(std::min(read, entries - reach.least) / reach.stride, given / reach.upsampling);
  return std::max<int64_t>(strides, 0) / reach.period * reach.period * reach.stride;
}

Kernel MakeWindow(const KernelSpec& spec) {
  return [reach = ReachOf(spec.op)](const KernelArgs& args) {
    const std::vector<int64_t> before = IdsOnHost(args.context.device, args.In(0));
    const std::vector<int64_t> after = IdsOnHost(args.context.device, args.In(1));
    const auto entries = [&](int64_t i) { return Length(args, 2, i) + Length(args, 3, i); };
    Give(args, 0, [&](int64_t i) {
      return before[i] == kEnded ? INT64_MAX : reach.Ready(Length(args, 2, i));
    });
    Give(args, 1,
         [&](int64_t i) { return after[i] == kEnded ? INT64_MAX : reach.Ready(entries(i)); });
    Give(args, 2, [&](int64_t i) { return FirstNeeded(reach, entries(i)); });
  };
}

void InferCut(InferContext& ctx) {
  CheckInputs(ctx, 1, 1);
  LODRT_REQUIRE(ctx.op().Int("unit") >= 1, "unit must be at least 1.");
  ctx.Output(kCounter);
}

void Cut(const KernelArgs& args) {
  const std::vector<int64_t> phases = IdsOnHost(args.context.device, args.In(0));
  const int64_t unit = args.op.Int("unit");
  Give(args, 0, [&](int64_t sample) {
    int64_t count = INT64_MAX;
    if (phases[sample] == kEnded) return count;
    for (size_t i = 1; i < args.op.inputs.size(); ++i)
      count = std::min(count, Length(args, i, sample));
    return count - count % unit;
  });
}

const auto kPhase = DefineOp("stream_phase")
                        .Input("phase")
                        .Input("end")
                        .Input("chunks", kRepeated)
                        .Infer(InferPhase)
                        .Kernel(Advance);

const auto kWindow = DefineOp("stream_window")
                         .Input("phase")
                         .Input("next_phase")
                         .Input("past")
                         .Input("chunk")
                         .Attr("stride", AttrKind::kInt)
                         .Attr("upsampling", AttrKind::kInt)
                         .Attr("first", AttrKind::kInt)
                         .Attr("last", AttrKind::kInt)
                         .Attr("least", AttrKind::kInt)
                         .Attr("period", AttrKind::kInt)
                         .Infer(InferWindow)
                         .PlannedKernel(MakeWindow);

const auto kCut = DefineOp("stream_cut")
                      .Input("next_phase")
                      .Input("chunks", kRepeated)
                      .Attr("unit", AttrKind::kInt)
                      .Infer(InferCut)
                      .Kernel(Cut);

}  // namespace
}  // namespace lodrt
