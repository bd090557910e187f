#pragma once

#include <cmath>
#include <type_traits>

#include "operators/primitives/segment_pass.h"

namespace lodrt::kernels {

enum class PoolKind { kSum, kMean, kSqrt, kMax, kMin, kFirst, kLast };

// What a sum of `length` rows is divided by. T: a float.
template <typename T>
LODRT_PORTABLE T PoolDivisor(PoolKind kind, int64_t length) {
  const auto count = static_cast<T>(length);
  return kind == PoolKind::kMean ? count : kind == PoolKind::kSqrt ? std::sqrt(count) : 1;
}

// The sequence that holds `row`, of `count` with these offsets.
LODRT_PORTABLE int64_t SequenceOf(int64_t row, const int64_t* offsets, int64_t count) {
  int64_t low = 0;
  for (int64_t high = count; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    (offsets[middle] <= row ? low : high) = middle;
  }
  return low;
}

// Pools each sequence. T: the element. Operator: of reduce_ops.h.
template <typename T, typename Operator>
struct Pool {
  using Value = T;
  using Op = Operator;

  PoolKind kind;
  T* out;
  const T* in;
  const T* init;  // One row. Without it, an empty sequence gives 0.
  const int64_t* offsets;
  int64_t width;

  LODRT_PORTABLE T Init(int64_t sequence, int64_t column) const {
    if (init != nullptr) return init[column];
    return offsets[sequence] == offsets[sequence + 1] ? 0 : Op::template Identity<T>();
  }
  LODRT_PORTABLE T Transform(int64_t row, int64_t column) const { return in[row * width + column]; }
  LODRT_PORTABLE void Finish(int64_t sequence, int64_t column, T total) const {
    if constexpr (std::is_floating_point_v<T>) {
      const int64_t length = offsets[sequence + 1] - offsets[sequence];
      if (length > 0) total /= PoolDivisor<T>(kind, length);
    }
    out[sequence * width + column] = total;
  }
};

template <typename T>
using SumPoolPass = SegmentPass<Pool<T, reduce::plus>>;
template <typename T>
using MaxPoolPass = SegmentPass<Pool<T, reduce::maximum>>;
template <typename T>
using MinPoolPass = SegmentPass<Pool<T, reduce::minimum>>;
LODRT_NUMBER_KERNELS(SumPoolPass);
LODRT_NUMBER_KERNELS(MaxPoolPass);
LODRT_NUMBER_KERNELS(MinPoolPass);

// Finds the first row of each sequence and column that equals its pooled extreme. T: the element.
template <typename T>
struct FirstExtreme {
  using Value = int64_t;
  using Op = reduce::minimum;

  int64_t* out;
  const T* in;
  const T* pooled;
  const int64_t* offsets;
  int64_t sequences, width;

  LODRT_PORTABLE int64_t Init(int64_t /*sequence*/, int64_t /*column*/) const { return INT64_MAX; }
  LODRT_PORTABLE int64_t Transform(int64_t row, int64_t column) const {
    const T value = in[row * width + column];
    const T extreme = pooled[SequenceOf(row, offsets, sequences) * width + column];
    return value == extreme || scalar_math::IsNan(value) ? row : INT64_MAX;
  }
  LODRT_PORTABLE void Finish(int64_t sequence, int64_t column, int64_t row) const {
    out[sequence * width + column] = row;
  }
};

template <typename T>
using FirstExtremePass = SegmentPass<FirstExtreme<T>>;
LODRT_FLOAT_KERNELS(FirstExtremePass);

// Gives each row its share of its sequence's gradient. T: the element.
template <typename T>
struct SpreadGradient {
  PoolKind kind;
  T* out;
  const T* in;
  const int64_t* extremes;  // From FirstExtreme, for max and min only.
  const int64_t* offsets;
  int64_t sequences, width;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    const int64_t sequence = SequenceOf(row, offsets, sequences);
    const T divisor = PoolDivisor<T>(kind, offsets[sequence + 1] - offsets[sequence]);
    const bool left_out = (kind == PoolKind::kFirst && row != offsets[sequence]) ||
                          (kind == PoolKind::kLast && row + 1 != offsets[sequence + 1]);
    lanes.ForEach(width, [&](int64_t column) {
      const int64_t at = sequence * width + column;
      out[row * width + column] =
          left_out || (extremes != nullptr && extremes[at] != row) ? 0 : in[at] / divisor;
    });
  }
};
LODRT_FLOAT_KERNELS(SpreadGradient);

}  // namespace lodrt::kernels
