#pragma once

#include "operators/primitives/scalar_math.h"

namespace lodrt::kernels {

// An item is a sample. Level 0 of its partial sums adds up rows, and each later one adds up the
// sums of kPiece terms of the level before. T: the element.
template <typename T>
struct StreamSum {
  static constexpr int kLevels = 5;
  static constexpr uint64_t kPiece = 256;

  T* total;
  T* next_partials;
  const T* in;
  const T* partials;
  const int64_t* counts;  // Of the rows before this chunk.
  const int64_t* offsets;
  int64_t width;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t sample, const Lanes& lanes) const {
    lanes.ForEach(width, [&](int64_t column) {
      const int64_t first = sample * kLevels * width + column;
      T sums[kLevels];
      for (int level = 0; level < kLevels; ++level) sums[level] = partials[first + level * width];
      auto count = static_cast<uint64_t>(counts[sample]);
      for (int64_t row = offsets[sample]; row < offsets[sample + 1]; ++row) {
        sums[0] = scalar_math::Add(sums[0], in[row * width + column]);
        uint64_t terms = ++count;
        for (int level = 1; level < kLevels && terms % kPiece == 0; ++level, terms /= kPiece) {
          sums[level] = scalar_math::Add(sums[level], sums[level - 1]);
          sums[level - 1] = 0;
        }
      }
      T sum = 0;
      for (int level = 0; level < kLevels; ++level) {
        next_partials[first + level * width] = sums[level];
        sum = scalar_math::Add(sums[level], sum);
      }
      total[sample * width + column] = sum;
    });
  }
};
LODRT_NUMBER_KERNELS(StreamSum);

}  // namespace lodrt::kernels
