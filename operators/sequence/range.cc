// sequence_range: for each length n, the sequence 0, 1, ..., n - 1. A loop over it takes n steps.
//   [3 0 1] -> [[0 1 2] [] [0]]

#include <numeric>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "operators/primitives/move.h"

namespace lodrt {
namespace {

constexpr int64_t kMaxSteps = int64_t{1} << 32;

void Infer(InferContext& ctx) {
  LODRT_REQUIRE(ctx.In(0).shape.empty(), "{} needs one number in a row.", ctx.Describe(0));
  LODRT_REQUIRE(ctx.In(0).depth < kMaxLoDDepth, "the limit is {} LoD levels.", kMaxLoDDepth);
  ctx.Output({DType::kInt64, {}, ctx.In(0).depth + 1});
}

// The lengths become a LoD, and LoDs live on the host. So on a GPU this waits for them.
void Count(const KernelArgs& args) {
  Offsets offsets = {0};
  for (const int64_t length : IdsOnHost(args.context.device, args.In(0))) {
    LODRT_REQUIRE(
        length >= 0 && length <= kMaxSteps - offsets.back(),
        "row {} of \"{}\" asks for {} steps. The number cannot be negative, and the limit "
        "for a whole batch is {}.",
        offsets.size() - 1, args.InputName(0), length, kMaxSteps);
    offsets.push_back(offsets.back() + length);
  }
  LoDTensor out =
      LoDTensor::OnHost(DType::kInt64, {}, offsets.back(), args.In(0).lod().With(offsets));
  for (size_t i = 0; i + 1 < offsets.size(); ++i)
    std::iota(out.data<int64_t>() + offsets[i], out.data<int64_t>() + offsets[i + 1], int64_t{0});
  args.Set(args.context.device.FromHost(std::move(out)));
}

const auto kRange =
    DefineOp("sequence_range").Input("lengths", kIntegers | kRowsOnly).Infer(Infer).Kernel(Count);

const bool kAlongTime = DefineTimeDependence("sequence_range", TimeDependence::Kind::kNone);

}  // namespace
}  // namespace lodrt
