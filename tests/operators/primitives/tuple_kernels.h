#pragma once

#include "operators/primitives/segment_pass.h"

namespace lodrt::kernels {

using Pair = reduce::Tuple<float, int64_t>;

// Reduces (value, row) over each segment, from `init`. Operator: of reduce_ops.h.
template <typename Operator>
struct ValueAndRow {
  using Value = Pair;
  using Op = Operator;

  Pair* out;
  const float* in;
  Pair init;

  LODRT_PORTABLE Pair Init(int64_t /*segment*/, int64_t /*column*/) const { return init; }
  LODRT_PORTABLE Pair Transform(int64_t row, int64_t /*column*/) const { return {in[row], {row}}; }
  LODRT_PORTABLE void Finish(int64_t segment, int64_t /*column*/, Pair total) const {
    out[segment] = total;
  }
};
LODRT_KERNEL(SegmentPass<ValueAndRow<reduce::plus>>);
LODRT_KERNEL(SegmentPass<ValueAndRow<reduce::elementwise_minimum>>);
LODRT_KERNEL(SegmentPass<ValueAndRow<reduce::elementwise_maximum>>);

}  // namespace lodrt::kernels
