#include "operators/products/packed_product.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "memory/pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/products/packed_product.cc"
#include <hwy/foreach_target.h>  // Must come before the next three.
#include <hwy/highway.h>

#include "operators/primitives/simd_dispatch.h"
#include "operators/products/product_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {
namespace {

using namespace product_tile;  // NOLINT(google-build-using-namespace)

// NEON's tile leaves so few registers that Clang spills its sums if terms are unrolled.
constexpr int kUnrolledTerms = HWY_ARCH_X86 ? 4 : 1;

// These many strips each prefetch a part of the next block. Without that, its first strip would
// wait for all of it, while the others left the memory idle.
constexpr int kPrefetchingStrips = 4;

// Some rows of a product. Element (row, i) of x is at x[row * x_stride + i * x_step].
struct Strip {
  float* out;
  const float* start;
  const float* x;
  const float* packed;
  int64_t out_stride, start_stride, x_stride, x_step, panel_stride;
  int64_t k;
  int64_t ahead = 0;  // Floats from each panel to the part of another to prefetch, or 0 for none.
  bool adds_start_last = false;  // So that small terms meet each other before a large start.
};

// The tile of kVectors vectors that starts kFirst vectors into a panel.
template <int kRows, int kVectors, bool kPrefetches, int kFirst = 0>
HWY_INLINE void MultiplyTile(const Strip& s, int64_t panel) {
  const D d;
  const int64_t column = panel * kPanelWidth + int64_t{kFirst} * kLanes;
  V sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = s.start == nullptr || s.adds_start_last
                       ? hn::Zero(d)
                       : hn::LoadU(d, s.start + r * s.start_stride + column + v * kLanes);
    }
  }

  const float* x = s.x;
  const float* line = s.packed + panel * s.panel_stride;
  const float* const end = line + s.k * kPanelWidth;
  [[maybe_unused]] int64_t ahead = panel * s.panel_stride + s.ahead;
#pragma GCC unroll kUnrolledTerms
  for (; line != end; line += kPanelWidth, x += s.x_step) {
    if constexpr (kPrefetches) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors / kPanelVectors; ++i)
        __builtin_prefetch(s.packed + ahead + i * s.panel_stride, 0, 2);
      ahead += kPanelWidth / kPrefetchingStrips;
    }
    AddTerm<kFirst>(
        sums, [&](int r) HWY_ATTR { return x[r * s.x_stride]; }, line, s.panel_stride);
  }

  if (s.adds_start_last) {
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] += hn::LoadU(d, s.start + r * s.start_stride + column + v * kLanes);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(sums[r][v], d, s.out + r * s.out_stride + column + v * kLanes);
  }
}

template <int kRows, bool kPrefetches = false, int kPanels = PanelsFor(kRows)>
HWY_NOINLINE void MultiplyPanels(const Strip& strip, int64_t panel, int64_t end) {
  const Strip s = strip;  // A copy, which the stores cannot alias.
  if constexpr (kRows == 4 && kPanelVectors == 2) {
    // One panel would leave a third of the sums idle, so two tiles share three.
    for (; panel + 3 <= end; panel += 3) {
      MultiplyTile<kRows, 3, kPrefetches>(s, panel);
      MultiplyTile<kRows, 3, kPrefetches, 1>(s, panel + 1);
    }
  }
  for (; panel + kPanels <= end; panel += kPanels)
    MultiplyTile<kRows, kPanels * kPanelVectors, kPrefetches>(s, panel);
  if constexpr (kPanels > 1) {
    if (panel < end) MultiplyPanels<kRows, kPrefetches, kPanels / 2>(strip, panel, end);
  }
}

template <int kRows = kMaxRows>
HWY_INLINE void MultiplyRows(const Strip& strip, int64_t rows, int64_t panels) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyRows<kRows - 1>(strip, rows, panels);
  }
  if constexpr (kRows == kMaxRows) {
    if (strip.ahead != 0) return MultiplyPanels<kRows, true>(strip, 0, panels);
  }
  MultiplyPanels<kRows>(strip, 0, panels);
}

// Up to kMaxRows rows. A last panel that is not full goes through a buffer that is.
HWY_NOINLINE void MultiplyStrip(const Strip& strip, int64_t rows, int64_t columns) {
  const int64_t panels = columns / kPanelWidth;
  const int64_t done = panels * kPanelWidth;
  if (done == columns) return MultiplyRows(strip, rows, panels);

  // It is filled first, so that these narrow stores are done before the wide loads come.
  alignas(kAlignment) float buffer[kMaxRows][kPanelWidth];
  for (int64_t r = 0; strip.start != nullptr && r < rows; ++r) {
    std::fill_n(buffer[r], kPanelWidth, 0);
    CopyFew(buffer[r], strip.start + r * strip.start_stride + done, columns - done);
  }
  MultiplyRows(strip, rows, panels);
  Strip last = strip;
  last.out = buffer[0];
  last.start = strip.start == nullptr ? nullptr : buffer[0];
  last.start_stride = last.out_stride = kPanelWidth;
  last.packed += panels * strip.panel_stride;
  MultiplyRows(last, rows, 1);
  for (int64_t r = 0; r < rows; ++r)
    CopyFew(strip.out + r * strip.out_stride + done, buffer[r], columns - done);
}

// Four floats from each of four rows of `in` become four floats of four lines of a panel.
HWY_INLINE void TransposeSquare(float* lines, const float* in, int64_t stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) lines[i / 4 * kPanelWidth + i % 4] = in[i % 4 * stride + i / 4];
#else
  const hn::FixedTag<float, 4> d;
  hn::Vec<decltype(d)> v[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) v[i] = hn::LoadU(d, in + i * stride);
  const auto low_even = InterleaveLower(d, v[0], v[2]);
  const auto low_odd = InterleaveLower(d, v[1], v[3]);
  const auto high_even = InterleaveUpper(d, v[0], v[2]);
  const auto high_odd = InterleaveUpper(d, v[1], v[3]);
  hn::Store(InterleaveLower(d, low_even, low_odd), d, lines);
  hn::Store(InterleaveUpper(d, low_even, low_odd), d, lines + kPanelWidth);
  hn::Store(InterleaveLower(d, high_even, high_odd), d, lines + 2 * kPanelWidth);
  hn::Store(InterleaveUpper(d, high_even, high_odd), d, lines + 3 * kPanelWidth);
#endif
}

// Packs a matrix whose columns are dense, and `stride` apart.
void PackTransposed(float* packed, const float* in, int64_t k, int64_t n, int64_t stride) {
  for (int64_t column = 0; column < RoundUp(n, kPanelWidth); column += 4) {
    float* lines = packed + column / kPanelWidth * PanelStride(k) + column % kPanelWidth;
    int64_t i = 0;
    for (; column + 4 <= n && i + 4 <= k; i += 4)
      TransposeSquare(lines + i * kPanelWidth, in + column * stride + i, stride);
    for (; i < k; ++i) {
      for (int64_t j = 0; j < 4; ++j)
        lines[i * kPanelWidth + j] = column + j < n ? in[(column + j) * stride + i] : 0;
    }
  }
}

// Packs a matrix whose rows are dense, and `stride` apart.
void PackRows(float* packed, const float* in, int64_t k, int64_t n, int64_t stride) {
  // A few lines of every panel at a time, so that both sides are read and written in runs.
  constexpr int64_t kLines = 16;
  for (int64_t first = 0; first < k; first += kLines) {
    const int64_t end = std::min(k, first + kLines);
    for (int64_t column = 0; column < n; column += kPanelWidth) {
      float* line = packed + column / kPanelWidth * PanelStride(k) + first * kPanelWidth;
      for (int64_t i = first; i < end; ++i, line += kPanelWidth) {
        const float* source = in + i * stride + column;
        if (column + kPanelWidth <= n) {
#pragma GCC unroll 16
          for (int lane = 0; lane < kPanelWidth; lane += kLanes)
            hn::Store(hn::LoadU(D(), source + lane), D(), line + lane);
        } else {
          std::fill_n(line, kPanelWidth, 0);
          CopyFew(line, source, n - column);
        }
      }
    }
  }
}

// A sum of zeros times weights is 0, -0 or NaN. From -0, which changes nothing that it is added to,
// it comes out as the one term that has the same effect on any start.
void AddZeroLines(float* packed, int64_t k, int64_t panels) {
  constexpr int64_t kPanels = PanelsFor(1);
  constexpr float kZero = 0;
  for (int64_t first = 0; first < panels; first += kPanels) {
    const int64_t count = std::min(kPanels, panels - first);
    float* const panel = packed + first * PanelStride(k);
    float sums[kPanels * kPanelWidth];
    std::ranges::fill(sums, -0.0F);
    MultiplyRows({sums, sums, &kZero, panel, 0, 0, 0, 0, PanelStride(k), k}, 1, count);
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(sums + i * kPanelWidth, kPanelWidth,
                  panel + i * PanelStride(k) + k * kPanelWidth);
  }
}

void Pack(float* packed, const float* in, int64_t k, int64_t n, int64_t k_stride,
          int64_t n_stride) {
  n_stride == 1 ? PackRows(packed, in, k, n, k_stride) : PackTransposed(packed, in, k, n, n_stride);
  AddZeroLines(packed, k, NumPanels(n));
}

// Whether no bit is set. Nearly always, the first float says no.
bool AllZeros(const float* x, int64_t count) {
  return count > 0 && std::bit_cast<uint32_t>(x[0]) == 0 &&
         std::memcmp(x, x + 1, (count - 1) * sizeof(float)) == 0;
}

// Most loops start from a state of zeros, and most sequences are short.
HWY_NOINLINE void MultiplyZeros(const PackedProduct& p) {
  constexpr float kOne = 1;
  for (int64_t row = 0; row < p.m; row += kMaxRows) {
    MultiplyStrip(
        {p.out + row * p.out_stride, p.start == nullptr ? nullptr : p.start + row * p.start_stride,
         &kOne, p.packed + p.k * kPanelWidth, p.out_stride, p.start_stride, 0, 0, PanelStride(p.k),
         1},
        std::min<int64_t>(kMaxRows, p.m - row), p.n);
  }
}

HWY_NOINLINE void MultiplyInBlocks(const PackedProduct& p) {
  const int64_t depth = EvenPart(p.k, kBlockDepth, 1);
  const int64_t width = BlockColumns(p.n, depth);
  for (int64_t column = 0; column < p.n; column += width) {
    for (int64_t first = 0; first == 0 || first < p.k; first += depth) {
      const float* start = first == 0 ? p.start : p.out;
      const int64_t start_stride = first == 0 ? p.start_stride : p.out_stride;
      int64_t next_block = 0;  // In floats from this one.
      if (first + depth < p.k) {
        next_block = depth * kPanelWidth;
      } else if (column + width < p.n) {
        next_block = width / kPanelWidth * PanelStride(p.k) - first * kPanelWidth;
      }
      for (int64_t row = 0, rows = 0, strip = 0; row < p.m; row += rows, ++strip) {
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
             .k = std::min(depth, p.k - first),
             .ahead = next_block != 0 && strip < kPrefetchingStrips
                          ? next_block + strip * depth * (kPanelWidth / kPrefetchingStrips)
                          : 0},
            rows, std::min(width, p.n - column));
      }
    }
  }
}

void Multiply(const PackedProduct& p) {
  if (AllZeros(p.x, p.m * p.k)) return MultiplyZeros(p);
  if (p.m > kMaxRows) return MultiplyInBlocks(p);
  if (p.m == 0) return;
  MultiplyStrip(
      {p.out, p.start, p.x, p.packed, p.out_stride, p.start_stride, p.k, 1, PanelStride(p.k), p.k},
      p.m, p.n);
}

// Copies each strip's columns of x[m, k] into m short lines of their own. Read in place, they
// would take a cache line for each row, and usually all in a few sets.
constexpr int64_t kLineFloats = 8;
void PackColumns(float* out, const float* x, int64_t m, int64_t k) {
  constexpr int64_t kRows = 16;  // At a time, so that each line of x is fetched once.
  for (int64_t first = 0; first < m; first += kRows) {
    const int64_t end = std::min(m, first + kRows);
    float* lines = out;
    for (int64_t column = 0; column < k; column += RowsOfNextStrip(k - column)) {
      for (int64_t row = first; row < end; ++row) {
        if (column + kLineFloats <= k) {
          hwy::CopyBytes<kLineFloats * sizeof(float)>(x + row * k + column,
                                                      lines + row * kLineFloats);
        } else {
          CopyFew(lines + row * kLineFloats, x + row * k + column, k - column);
        }
      }
      lines += m * kLineFloats;
    }
  }
}

bool AllFinite(const float* x, int64_t count) {
  constexpr uint32_t kExponent = 0x7F800000;
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i)
    largest = std::max(largest, std::bit_cast<uint32_t>(x[i]) & kExponent);
  return largest != kExponent;
}

// A chunk may start with the first step of its sequences, whose state of zeros adds nothing.
OuterSum WithoutLeadingZeros(OuterSum p) {
  for (; p.m > 1 && AllZeros(p.x, p.k) && AllFinite(p.y, p.n); --p.m) {
    p.x += p.k;
    p.y += p.stride;
  }
  return p;
}

void AddOuterSum(const OuterSum& whole) {
  const OuterSum p = WithoutLeadingZeros(whole);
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
      PackRows(panels, p.y + first * p.stride + column, m, n, p.stride);
      const float* x = columns;
      for (int64_t row = 0, rows = 0; row < p.k; row += rows, x += m * kLineFloats) {
        rows = RowsOfNextStrip(p.k - row);
        float* out = p.out + row * p.stride + column;
        MultiplyStrip({out, out, x, panels, p.stride, p.stride, 1, kLineFloats, PanelStride(m), m,
                       /*ahead=*/0, /*adds_start_last=*/true},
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
