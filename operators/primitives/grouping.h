#pragma once

#include <span>

#include "framework/tensor/lod.h"

namespace lodrt {

// Rows sorted by a key. Rows with one key keep their order, so what is reduced over them is always
// added in the same order, with no atomics.
//   keys {7, 2, 7}  ->  order {1, 0, 2}, distinct {2, 7}, offsets {0, 1, 3}
struct Grouping {
  explicit Grouping(std::span<const int64_t> keys);

  Indices order;
  Indices distinct;
  Offsets offsets;  // Into `order`, for each distinct key.
};

}  // namespace lodrt
