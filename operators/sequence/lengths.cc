// Operators that read one level of a LoD as int64 rows.
//   sequence_lengths:   the number of entries in each sequence.   [[a b] []] -> [2 0]
//   sequence_positions: the place of each entry in its sequence.  [[a b] []] -> [[0 1] []]

#include <algorithm>
#include <numeric>

#include "framework/ir/op_registry.h"
#include "framework/ir/time_dependence.h"
#include "framework/runtime/kernel.h"

namespace lodrt {
namespace {

template <bool kPositions>
void Read(const KernelArgs& args) {
  const LoDTensor& x = args.In(0);
  const int level = static_cast<int>(args.op.Int("level"));
  const int depth = level + (kPositions ? 1 : 0);
  const Offsets& offsets = x.lod()[level];
  LoDTensor out = LoDTensor::OnHost(DType::kInt64, {}, x.NumEntries(depth), x.lod().Outer(depth));
  auto* values = out.data<int64_t>();
  for (size_t i = 0; i + 1 < offsets.size(); ++i) {
    if (kPositions) {
      std::iota(values + offsets[i], values + offsets[i + 1], int64_t{0});
    } else {
      values[i] = offsets[i + 1] - offsets[i];
    }
  }
  args.Set(args.context.device.FromHost(std::move(out)));
}

template <bool kPositions>
DefineOp Define(const char* type) {
  return DefineOp(type)
      .Input("x")
      .Attr("level", AttrKind::kInt)
      .Infer([](InferContext& ctx) {
        ctx.Output({DType::kInt64, {}, ctx.Level() + (kPositions ? 1 : 0)});
      })
      .Kernel(Read<kPositions>);
}

const auto kLengths = Define<false>("sequence_lengths");
const auto kPlaces = Define<true>("sequence_positions");

const bool kAlongTime = DefineTimeDependence("sequence_lengths", TimeDependence::Kind::kLength) &&
                        DefineTimeDependence("sequence_positions", TimeDependence::Kind::kPosition);

}  // namespace
}  // namespace lodrt
