#pragma once

#include <cstdint>

namespace lodrt {

// Folds each of `rows` dense float32 rows of `in` into a row of `out`, in order: into row slots[i],
// or with no slots into the first. For the CPU's tuned path.
using FoldRows = void (*)(float* out, const float* in, const int32_t* slots, int64_t rows,
                          int64_t width);

struct RowFolds {
  FoldRows add;
  FoldRows maximum;  // NaN beats a number.
};

RowFolds RowFoldsFor(int64_t simd_target);

}  // namespace lodrt
