#pragma once

#include <span>

#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"
#include "operators/primitives/segment_pass.h"

namespace lodrt {

// No lane folds more rows than this in one pass. A GPU needs many more lanes to be busy. On the
// CPU, a loop's whole chunk is one piece, and so needs no memory for partial results.
constexpr int64_t PieceRows(DeviceKind device) { return device == DeviceKind::kCpu ? 256 : 32; }

// Segments cut into pieces of at most `piece_rows`, counted from each segment's own start.
struct Pieces {
  Pieces(std::span<const int64_t> segments, int64_t piece_rows);

  Offsets rows;        // Of each piece.
  Offsets of_segment;  // The pieces of each segment.
};

// The length of the longest segment.
int64_t Longest(std::span<const int64_t> segments);

// For every segment s of `offsets` and column c:
//   Finish(s, c, Init(s, c) + Transform(row, c) + ... for the segment's rows)
// where + is the reduction's operator. So Init enters once, and an empty segment gets it alone.
//   plus, Init 10, [[1 2] [] [3]] -> 13, 10, 13
// A long segment is cut into pieces whose results another pass folds, so skewed lengths spread
// evenly. The order of a segment's terms depends on its length alone.
//
// Reduction: a plain struct with the types Value and Op (of reduce_ops.h) and those three portable
// functions. Its header names LODRT_KERNEL(SegmentPass<Reduction>).
template <typename Reduction>
void SegmentedReduce(const RunContext& context, std::span<const int64_t> offsets, int64_t width,
                     const Reduction& reduction) {
  using Value = typename Reduction::Value;
  const auto pass = [&](std::span<const int64_t> spans, const Buffer& out, const Buffer& in) {
    const int64_t count = std::ssize(spans) - 1;
    const DeviceIndex on_device(context.device, spans);
    ForRows(context, {count, width, 4 + 2 * spans.back() / std::max<int64_t>(count, 1)},
            kernels::SegmentPass<Reduction>{reduction, width, on_device.data(),
                                            reinterpret_cast<Value*>(out.get()),
                                            reinterpret_cast<const Value*>(in.get())});
  };

  Offsets left;
  Buffer partials;
  const int64_t piece_rows = PieceRows(context.device.kind());
  while (Longest(offsets) > piece_rows) {
    Pieces pieces(offsets, piece_rows);
    const Buffer folded =
        context.device.pool().Allocate(pieces.of_segment.back() * width * int64_t{sizeof(Value)});
    pass(pieces.rows, folded, partials);
    partials = folded;
    offsets = left = std::move(pieces.of_segment);
  }
  pass(offsets, nullptr, partials);
}

}  // namespace lodrt
