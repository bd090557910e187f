#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "operators/products/narrow_product.h"

// What the kernels of narrow products share. Each kernel is the loops of narrow_tiles-inl.h around
// a Unit, which derives from one of the bases below, and adds:
//   kRows, kSums              The most rows of a tile, and how many vectors of sums it may hold.
//   Broadcast(codes)          One word's terms of a row of x, for all lanes.
//   Dot(sums, terms, weights) Adds to each lane the products of those terms and its weights.
//   Arrange(codes, count)     Optional. Puts a row's codes in the form that Broadcast reads, and
//                             returns what each of the row's sums must start from.
namespace lodrt {

// What rounding a row of x leaves beside its codes.
struct RoundedRow {
  float scale;  // 0 for a row of zeros.
  int32_t first_sum;
};

// At most Unit::kRows rows of a product, with x rounded.
struct NarrowStrip {
  float* out;
  const float* start;
  const void* x;
  const RoundedRow* rows;
  const float* packed;
  int64_t out_stride, start_stride, x_stride, panel_stride;
  int64_t lines;  // 0 if all the rows are zeros.
};

// The parts of a kernel that depend on its instructions.
struct NarrowTiles {
  Precision precision;
  int64_t code_bytes;  // Of x.
  int64_t rows;
  void (*round_rows)(void* codes, RoundedRow* rows, const float* x, int64_t m, int64_t k,
                     int64_t stride);
  void (*multiply_rows)(const NarrowStrip&, int64_t rows, int64_t panels);
};

void MultiplyInBlocks(const PackedProduct& product, const NarrowTiles& tiles);

// Several rows share the vectors of weights, and more than four of those would spill registers.
template <typename Unit>
constexpr int PanelsOfTile(int rows) {
  const int vectors = std::min(rows == 1 ? 8 : 4, Unit::kSums / rows);
  return static_cast<int>(
      std::bit_floor<unsigned>(std::max<int64_t>(1, vectors * Unit::kLanes / kPanelWidth)));
}

template <int kWidth>
struct VectorUnit {
  static constexpr int kLanes = kWidth;
  using Ints [[gnu::vector_size(4 * kWidth)]] = int32_t;
  using Floats [[gnu::vector_size(4 * kWidth)]] = float;
};

// x86's instruction takes unsigned codes for x, so it has 128 added to each.
template <int kWidth, int kCodeOffset = 0>
struct Int8Unit : VectorUnit<kWidth> {
  static constexpr Precision kPrecision = Precision::kInt8;
  static constexpr int kOffset = kCodeOffset;
  using Sum = typename VectorUnit<kWidth>::Ints;
  using Code = uint8_t;

  static Code Encode(float scaled) { return static_cast<Code>(ToInt8(scaled) + kOffset); }
};

// For float32 multiply-adds, the codes of x are floats: rounded, and widened again.
template <int kWidth, typename CodeOfX>
struct Bf16Unit : VectorUnit<kWidth> {
  static constexpr Precision kPrecision = Precision::kBf16;
  static constexpr int kOffset = 0;
  using Sum = typename VectorUnit<kWidth>::Floats;
  using Code = CodeOfX;

  static Code Encode(float value) {
    if constexpr (sizeof(Code) == 2) return ToBf16(value);
    if constexpr (sizeof(Code) == 4) return FromBf16(ToBf16(value));
  }
};

template <typename Unit>
concept ArrangesCodes = requires(typename Unit::Code* codes) {
  Unit::Arrange(codes, 0);
};

inline int32_t WordAt(const void* codes) {
  int32_t word = 0;
  std::memcpy(&word, codes, sizeof(word));
  return word;
}

// The kernels for this architecture's own instructions that this CPU runs, fastest first.
std::vector<NarrowKernel> NativeNarrowKernels();

}  // namespace lodrt
