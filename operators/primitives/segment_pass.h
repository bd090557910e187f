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
  static constexpr bool kVectorizes = true;

  Reduction reduction;
  int64_t width;
  const int64_t* spans;  // As offsets.
  Value* out;            // The partial results, or null in the last pass.
  const Value* in;       // Those of the pass before, or null in the first.

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t span, const Lanes& lanes) const {
    if constexpr (Lanes::kOnHost) {
      FoldRuns(span, lanes);
    } else {
      FoldTiles(span, lanes);
    }
  }

  // A CPU wants long runs of each row, which it prefetches. Their totals stay in its first cache.
  template <typename Lanes>
  void FoldRuns(int64_t span, const Lanes& lanes) const {
    constexpr int64_t kRun = 256;
    Value totals[kRun];
    for (auto [first, end] = lanes.Share(width); first < end; first += kRun) {
      const int64_t count = end - first < kRun ? end - first : kRun;
      for (int64_t i = 0; i < count; ++i) totals[i] = Op::template Identity<Value>();
      for (int64_t row = spans[span]; row < spans[span + 1]; ++row) {
        if (in != nullptr) {
          for (int64_t i = 0; i < count; ++i)
            totals[i] = Op()(totals[i], in[row * width + first + i]);
        } else {
          for (int64_t i = 0; i < count; ++i)
            totals[i] = Op()(totals[i], reduction.Transform(row, first + i));
        }
      }
      if (out != nullptr) {
        for (int64_t i = 0; i < count; ++i) out[span * width + first + i] = totals[i];
      } else {
        for (int64_t i = 0; i < count; ++i) Finish(span, first + i, totals[i]);
      }
    }
  }

  template <typename Lanes>
  LODRT_PORTABLE void FoldTiles(int64_t span, const Lanes& lanes) const {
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
        if (i < count) Finish(span, first + i, total.at[i]);
      }
    });
  }

  LODRT_PORTABLE void Finish(int64_t span, int64_t column, Value total) const {
    reduction.Finish(span, column, Op()(reduction.Init(span, column), total));
  }
};

}  // namespace lodrt::kernels
