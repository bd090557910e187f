#pragma once

#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// Row i is that of `held` for ids[i], plus weight * gradient[places[i]] unless the place is -1.
// T: the element.
template <typename T>
struct AddHeldRows {
  T* out;
  const T* held;
  const T* gradient;
  const int64_t* ids;
  const int64_t* places;
  int64_t width;
  T weight;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    const auto add = [share = weight](T total, T g) { return total + share * g; };
    lanes.ForTiles(width, [&](int64_t first, int count) {
      tile::Tile<T, Lanes::kTile> totals = {};
      auto slopes = totals;
      tile::Read(totals, held + ids[row] * width + first, count);
      if (places[row] >= 0) tile::Read(slopes, gradient + places[row] * width + first, count);
      tile::Apply(totals, add, totals, slopes);
      tile::Write(out + row * width + first, totals, count);
    });
  }
};
LODRT_FLOAT_KERNELS(AddHeldRows);

// Keeps and marks the rows or, if they are due, clears them and their marks. T: the element.
template <typename T>
struct HoldRows {
  T* held;
  uint8_t* used;
  const T* rows;
  const int64_t* ids;
  int64_t width;
  const double* due;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    const bool keeps = *due == 0;
    lanes.ForEach(1, [&](int64_t) { used[ids[row]] = keeps ? 1 : 0; });
    lanes.ForTiles(width, [&](int64_t first, int count) {
      tile::Tile<T, Lanes::kTile> values = {};
      if (keeps) tile::Read(values, rows + row * width + first, count);
      tile::Write(held + ids[row] * width + first, values, count);
    });
  }
};
LODRT_FLOAT_KERNELS(HoldRows);

}  // namespace lodrt::kernels
