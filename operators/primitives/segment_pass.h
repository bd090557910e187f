#pragma once

#include "operators/primitives/reduce_ops.h"
#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// One pass of SegmentedReduce: folds each span of rows, column by column.
// Reduction: as segmented_reduce.h describes it.
template <typename Reduction>
struct SegmentPass {
  using Value = typename Reduction::Value;
  using Op = typename Reduction::Op;

  Reduction reduction;
  int64_t width;
  const int64_t* spans;  // As offsets.
  Value* out;            // The partial results, or null in the last pass.
  const Value* in;       // Those of the pass before, or null in the first.

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t span, const Lanes& lanes) const {
    lanes.ForTiles(width, [&](int64_t first, int count) {
      tile::Tile<Value, Lanes::kTile> total;
      tile::Init(total, Op::template Identity<Value>());
      tile::Tile<Value, Lanes::kTile> terms = total;
      for (int64_t row = spans[span]; row < spans[span + 1]; ++row) {
        if (in != nullptr) {
          tile::Read(terms, in + row * width + first, count);
        } else {
          tile::ReadReduce(
              terms, [&](int64_t column) { return reduction.Transform(row, column); }, first,
              count);
        }
        tile::Apply(total, Op(), total, terms);
      }
      if (out != nullptr) return tile::Write(out + span * width + first, total, count);
      for (int i = 0; i < Lanes::kTile; ++i) {
        if (i < count)
          reduction.Finish(span, first + i, Op()(reduction.Init(span, first + i), total.at[i]));
      }
    });
  }
};

}  // namespace lodrt::kernels
