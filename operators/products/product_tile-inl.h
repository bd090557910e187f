// The tile of sums that the packed product and the packed convolution keep in registers. Highway
// includes this file once for each target, and this is its form of include guard.
#if defined(LODRT_PRODUCT_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODRT_PRODUCT_TILE_INL_H
#undef LODRT_PRODUCT_TILE_INL_H
#else
#define LODRT_PRODUCT_TILE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "memory/pool.h"
#include "operators/products/packed_product.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE::product_tile {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int kLanes = hn::MaxLanes(D());
constexpr int kPanelVectors = kPanelWidth / kLanes;

// Three quarters of the vector registers hold sums, and the rest hold operands.
constexpr int kSums = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 24 : 12;
constexpr int kMaxRows = std::clamp(kSums / kPanelVectors, 1, 6);

// A tile of few rows is made wide, because two multiply-add units need eight to ten independent
// sums to stay busy.
constexpr int PanelsFor(int rows) {
  return static_cast<int>(
      std::bit_floor<unsigned>(std::max(1, std::min(8, kSums / rows) / kPanelVectors)));
}

// A block of panels stays in the second-level cache, which holds at least 256 KiB, while every
// strip of rows passes over it.
constexpr int64_t kBlockDepth = 512;
constexpr int64_t kBlockFloats = 40 * 1024;

// Vector v of a line that runs through neighbouring panels.
HWY_INLINE const float* VectorOf(const float* line, int64_t panel_stride, int v) {
  return line + v / kPanelVectors * panel_stride + int64_t{v % kPanelVectors} * kLanes;
}

// Adds one term to a tile. Whichever operand has fewer vectors stays in registers while the other
// passes through. x(r) is the input of row r.
template <int kFirst, int kRows, int kVectors>
HWY_INLINE void AddTerm(V (&sums)[kRows][kVectors], const auto& x, const float* line,
                        int64_t panel_stride) {
  constexpr bool kHoldsRows = kRows < kVectors;
  constexpr int kHeld = std::min(kRows, kVectors);
  constexpr int kPassing = std::max(kRows, kVectors);
  const D d;
  V held[kHeld];
#pragma GCC unroll 16
  for (int outer = 0; outer < kPassing; ++outer) {
    V passing;
#pragma GCC unroll 6
    for (int inner = 0; inner < kHeld; ++inner) {
      const int r = kHoldsRows ? inner : outer;
      const int v = kHoldsRows ? outer : inner;
      const float* weights = VectorOf(line, panel_stride, kFirst + v);
      if (outer == 0) held[inner] = kHoldsRows ? hn::Set(d, x(r)) : hn::Load(d, weights);
      if (inner == 0) passing = kHoldsRows ? hn::Load(d, weights) : hn::Set(d, x(r));
      sums[r][v] = MulAdd(held[inner], passing, sums[r][v]);
    }
  }
}

// Copies fewer floats than a panel is wide, in a few moves and with no call.
HWY_INLINE void CopyFew(float* out, const float* in, int64_t count) {
#pragma GCC unroll 4
  for (int64_t size = kPanelWidth / 2; size > 0; size /= 2) {
    if ((count & size) == 0) continue;
    std::memcpy(out, in, size * sizeof(float));
    out += size;
    in += size;
  }
}

// Avoids leaving 1 or 2 rows for the last strip, as those wait for their weights.
inline int64_t RowsOfNextStrip(int64_t left) {
  if (kMaxRows == 6 && (left == 7 || left == 8)) return left - 3;
  return std::min<int64_t>(left, kMaxRows);
}

// Cuts `size` into equal parts of at most about `limit`, and returns their size.
inline int64_t EvenPart(int64_t size, int64_t limit, int64_t unit) {
  const int64_t parts = std::max<int64_t>(1, (size + limit - 1) / limit);
  return RoundUp(std::max<int64_t>(1, (size + parts - 1) / parts), unit);
}

inline int64_t BlockColumns(int64_t n, int64_t depth) {
  return EvenPart(n, kBlockFloats / depth, std::max(2, PanelsFor(kMaxRows)) * kPanelWidth);
}

}  // namespace lodrt::HWY_NAMESPACE::product_tile
HWY_AFTER_NAMESPACE();

#endif
