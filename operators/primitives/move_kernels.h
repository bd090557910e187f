#pragma once

#include <cstring>

#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// Copies `length` elements. T: the element. Lanes: as in portable.h.
template <typename T, typename Lanes>
LODRT_PORTABLE void CopyRun(T* out, const T* in, int64_t length, const Lanes& lanes) {
  if constexpr (Lanes::kOnHost) {
    const auto [begin, end] = lanes.Share(length);
    std::memcpy(out + begin, in + begin, (end - begin) * sizeof(T));
  } else {
    lanes.ForTiles(length, [&](int64_t first, int count) {
      tile::Tile<T, Lanes::kTile> values = {};
      tile::Read(values, in + first, count);
      tile::Write(out + first, values, count);
    });
  }
}

// Which row of a matrix an item reads or writes: index[item] or, with no index, the item itself.
struct RowMap {
  int64_t stride;  // In bytes.
  const int64_t* index = nullptr;
  int64_t period = 0;  // If not 0, the rows repeat after this many.

  LODRT_PORTABLE int64_t Offset(int64_t item) const {
    return (index != nullptr ? index[item] : period != 0 ? item % period : item) * stride;
  }
};

// Copies `bytes` of one row for each item. Word: a type whose size divides every offset.
template <typename Word>
struct MoveRows {
  std::byte* out;
  RowMap out_rows;
  const std::byte* in;
  RowMap in_rows;
  int64_t bytes;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    CopyRun(reinterpret_cast<Word*>(out + out_rows.Offset(item)),
            reinterpret_cast<const Word*>(in + in_rows.Offset(item)), bytes / int64_t{sizeof(Word)},
            lanes);
  }
};
LODRT_KERNEL(MoveRows<uint8_t>);
LODRT_KERNEL(MoveRows<uint32_t>);

// Several moves as one kernel, whose items are those of the first, then of the second, and so on.
struct MoveRowsTogether {
  static constexpr int kMaxMoves = 12;

  MoveRows<uint32_t> moves[kMaxMoves];
  int64_t items[kMaxMoves];

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    int move = 0;
    for (; item >= items[move]; ++move) item -= items[move];
    moves[move](item, lanes);
  }
};
LODRT_KERNEL(MoveRowsTogether);

}  // namespace lodrt::kernels
