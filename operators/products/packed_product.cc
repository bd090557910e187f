#include "operators/products/packed_product.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "memory/pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/products/packed_product.cc"
#include <hwy/foreach_target.h>  // Must come before the next two.
#include <hwy/highway.h>

#include "operators/primitives/simd_dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr int kLanes = hn::MaxLanes(D());
constexpr int kPanelVectors = kPanelWidth / kLanes;

// Three quarters of the vector registers hold sums, and the rest hold operands.
constexpr int kSums = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 24 : 12;
constexpr int kMaxRows = std::clamp(kSums / kPanelVectors, 1, 6);

// A tile of few rows is made wide, because two multiply-add units with a latency of four need
// eight independent sums to stay busy.
constexpr int PanelsFor(int rows) {
  return static_cast<int>(
      std::bit_floor<unsigned>(std::max(1, std::min(8, kSums / rows) / kPanelVectors)));
}

// A tile's rows of x stay in the first-level cache while a block of panels streams past from the
// second level, which holds at least 256 KiB.
constexpr int64_t kBlockDepth = 512;
constexpr int64_t kBlockFloats = 40 * 1024;

// Some rows of a product. Element (row, i) of x is at x[row * x_stride + i * x_step].
struct Strip {
  float* out;
  const float* start;
  const float* x;
  const float* packed;
  int64_t out_stride, start_stride, x_stride, x_step, panel_stride;
  int64_t k;
};

template <int kRows, int kPanels>
HWY_INLINE void MultiplyTile(const Strip& s, int64_t panel) {
  constexpr int kVectors = kPanels * kPanelVectors;
  constexpr bool kHoldsRows = kRows < kVectors;
  constexpr int kHeld = std::min(kRows, kVectors);
  constexpr int kPassing = std::max(kRows, kVectors);
  const D d;
  const int64_t column = panel * kPanelWidth;
  V sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = s.start == nullptr
                       ? hn::Zero(d)
                       : hn::LoadU(d, s.start + r * s.start_stride + column + v * kLanes);
    }
  }

  const float* x = s.x;
  const float* line = s.packed + panel * s.panel_stride;
  const float* const end = line + s.k * kPanelWidth;
#pragma GCC unroll 2
  for (; line != end; line += kPanelWidth, x += s.x_step) {
    // Whichever operand has fewer vectors stays in registers while the other passes through.
    V held[kHeld];
#pragma GCC unroll 16
    for (int outer = 0; outer < kPassing; ++outer) {
      V passing;
#pragma GCC unroll 6
      for (int inner = 0; inner < kHeld; ++inner) {
        const int r = kHoldsRows ? inner : outer;
        const int v = kHoldsRows ? outer : inner;
        const float* weights =
            line + v / kPanelVectors * s.panel_stride + v % kPanelVectors * kLanes;
        if (outer == 0)
          held[inner] = kHoldsRows ? hn::Set(d, x[r * s.x_stride]) : hn::Load(d, weights);
        if (inner == 0) passing = kHoldsRows ? hn::Load(d, weights) : hn::Set(d, x[r * s.x_stride]);
        sums[r][v] = MulAdd(held[inner], passing, sums[r][v]);
      }
    }
  }

#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(sums[r][v], d, s.out + r * s.out_stride + column + v * kLanes);
  }
}

template <int kRows, int kPanels = PanelsFor(kRows)>
HWY_NOINLINE void MultiplyPanels(const Strip& strip, int64_t panel, int64_t end) {
  const Strip s = strip;  // A copy, which the stores cannot alias.
  for (; panel + kPanels <= end; panel += kPanels) MultiplyTile<kRows, kPanels>(s, panel);
  if constexpr (kPanels > 1) {
    if (panel < end) MultiplyPanels<kRows, kPanels / 2>(strip, panel, end);
  }
}

template <int kRows = kMaxRows>
HWY_INLINE void MultiplyRows(const Strip& strip, int64_t rows, int64_t panels) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyRows<kRows - 1>(strip, rows, panels);
  }
  MultiplyPanels<kRows>(strip, 0, panels);
}

// Up to kMaxRows rows. A last panel that is not full goes through a buffer that is.
HWY_NOINLINE void MultiplyStrip(const Strip& strip, int64_t rows, int64_t columns) {
  const int64_t panels = columns / kPanelWidth;
  MultiplyRows(strip, rows, panels);
  const int64_t done = panels * kPanelWidth;
  if (done == columns) return;

  float buffer[kMaxRows][kPanelWidth] = {};
  for (int64_t r = 0; strip.start != nullptr && r < rows; ++r) {
    std::copy_n(strip.start + r * strip.start_stride + done, columns - done, buffer[r]);
  }
  Strip last = strip;
  last.start = last.out = buffer[0];
  last.start_stride = last.out_stride = kPanelWidth;
  last.packed += panels * strip.panel_stride;
  MultiplyRows(last, rows, 1);
  for (int64_t r = 0; r < rows; ++r)
    std::copy_n(buffer[r], columns - done, strip.out + r * strip.out_stride + done);
}

// Avoids leaving 1 or 4 rows for the last strip, as those fill the registers worst.
int64_t RowsOfNextStrip(int64_t left) {
  if (kMaxRows == 6 && (left == 7 || left == 8 || left == 10)) return 5;
  return std::min<int64_t>(left, kMaxRows);
}

// Cuts `size` into equal parts of at most about `limit`, and returns their size.
int64_t EvenPart(int64_t size, int64_t limit, int64_t unit) {
  const int64_t parts = std::max<int64_t>(1, (size + limit - 1) / limit);
  return RoundUp(std::max<int64_t>(1, (size + parts - 1) / parts), unit);
}

int64_t BlockColumns(int64_t n, int64_t depth) {
  return EvenPart(n, kBlockFloats / depth, std::max(2, PanelsFor(kMaxRows)) * kPanelWidth);
}

void Pack(float* packed, const float* in, int64_t k, int64_t n, int64_t k_stride,
          int64_t n_stride) {
  // A few lines of every panel at a time, so that both sides are read and written in runs.
  constexpr int64_t kLines = 16;
  for (int64_t first = 0; first < k; first += kLines) {
    for (int64_t column = 0; column < n; column += kPanelWidth) {
      const int64_t count = std::min(kPanelWidth, n - column);
      for (int64_t i = first; i < std::min(k, first + kLines); ++i) {
        float* line = packed + column / kPanelWidth * PanelStride(k) + i * kPanelWidth;
        const float* source = in + i * k_stride + column * n_stride;
        if (n_stride == 1 && count == kPanelWidth) {
          for (int lane = 0; lane < kPanelWidth; lane += kLanes)
            hn::Store(hn::LoadU(D(), source + lane), D(), line + lane);
        } else {
          for (int64_t j = 0; j < count; ++j) line[j] = source[j * n_stride];
          for (int64_t j = count; j < kPanelWidth; ++j) line[j] = 0;
        }
      }
    }
  }
}

void Multiply(const PackedProduct& p) {
  const bool one_strip = p.m <= kMaxRows;
  const int64_t depth = one_strip ? std::max<int64_t>(p.k, 1) : EvenPart(p.k, kBlockDepth, 1);
  const int64_t width = one_strip ? p.n : BlockColumns(p.n, depth);
  for (int64_t column = 0; column < p.n; column += width) {
    for (int64_t first = 0; first == 0 || first < p.k; first += depth) {
      const float* start = first == 0 ? p.start : p.out;
      const int64_t start_stride = first == 0 ? p.start_stride : p.out_stride;
      for (int64_t row = 0, rows = 0; row < p.m; row += rows) {
        rows = RowsOfNextStrip(p.m - row);
        MultiplyStrip(
            {.out = p.out + row * p.out_stride + column,
             .start = start == nullptr ? nullptr : start + row * start_stride + column,
             .x = p.x + row * p.k + first,
             .packed = p.packed + column / kPanelWidth * PanelStride(p.k) + first * kPanelWidth,
             .out_stride = p.out_stride,
             .start_stride = start_stride,
             .x_stride = p.k,
             .x_step = 1,
             .panel_stride = PanelStride(p.k),
             .k = std::min(depth, p.k - first)},
            rows, std::min(width, p.n - column));
      }
    }
  }
}

// Copies each strip's columns of x[m, k] into m short lines of their own. Read in place, they
// would take a cache line for each row, and usually all in a few sets.
constexpr int64_t kLineFloats = 8;
void PackColumns(float* out, const float* x, int64_t m, int64_t k) {
  for (int64_t column = 0, count = 0; column < k; column += count) {
    count = RowsOfNextStrip(k - column);
    const bool can_overread = column + kLineFloats <= k;
    for (int64_t row = 0; row < m; ++row, out += kLineFloats) {
      if (can_overread) {
        std::memcpy(out, x + row * k + column, kLineFloats * sizeof(float));
      } else {
        std::copy_n(x + row * k + column, count, out);
      }
    }
  }
}

void AddOuterSum(const OuterSum& p) {
  const int64_t depth = EvenPart(p.m, kBlockDepth / 2, 1);
  const int64_t width = BlockColumns(p.n, depth);
  const int64_t panel_floats = NumPanels(width) * PanelStride(depth);
  const int64_t strips = p.k / kMaxRows + 2;
  auto* panels = reinterpret_cast<float*>(
      ThreadScratch((panel_floats + strips * depth * kLineFloats) * int64_t{sizeof(float)}));
  float* const columns = panels + panel_floats;

  for (int64_t first = 0; first < p.m; first += depth) {
    const int64_t m = std::min(depth, p.m - first);
    PackColumns(columns, p.x + first * p.k, m, p.k);
    for (int64_t column = 0; column < p.n; column += width) {
      const int64_t n = std::min(width, p.n - column);
      Pack(panels, p.y + first * p.stride + column, m, n, p.stride, 1);
      const float* x = columns;
      for (int64_t row = 0, rows = 0; row < p.k; row += rows, x += m * kLineFloats) {
        rows = RowsOfNextStrip(p.k - row);
        float* out = p.out + row * p.stride + column;
        MultiplyStrip({out, out, x, panels, p.stride, p.stride, 1, kLineFloats, PanelStride(m), m},
                      rows, n);
      }
    }
  }
}

}  // namespace

ProductKernels Kernels() { return {Pack, Multiply, AddOuterSum}; }

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(Kernels);

ProductKernels ProductKernelsFor(int64_t simd_target) {
  return LODRT_FOR_TARGET(Kernels, simd_target)();
}

}  // namespace lodrt
#endif
