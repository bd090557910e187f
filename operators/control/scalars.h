#pragma once

#include "framework/ir/op_registry.h"
#include "operators/primitives/move.h"

// The rowless integers that count and index a loop's turns. The host needs their values, so reading
// one waits for a GPU.
namespace lodrt {

inline constexpr unsigned kIndex = kIntegers | kRowlessOnly;

inline void RequireScalar(const InferContext& ctx, size_t i) {
  LODRT_REQUIRE(ctx.In(i).width() == 1, "{} is {}, but must be one number.", ctx.Describe(i),
                ctx.In(i).ToString());
}

inline int64_t ReadScalar(const KernelArgs& args, size_t i) {
  return IdsOnHost(args.context.device, args.In(i)).front();
}

inline void SetScalar(const KernelArgs& args, int64_t value) {
  LoDTensor scalar = LoDTensor::OnHost(DType::kInt64, {}, kRowless);
  *scalar.data<int64_t>() = value;
  args.Set(args.context.device.FromHost(std::move(scalar)));
}

}  // namespace lodrt
