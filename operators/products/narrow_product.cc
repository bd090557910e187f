// The blocking of narrow products, their portable kernels, and the choice of a kernel.

#include "operators/products/narrow_product.h"

#include "memory/pool.h"
#include "operators/products/narrow_units.h"

namespace lodrt {
namespace {

// So many rows are rounded at a time, and stay in the second-level cache.
constexpr int64_t kBlockRows = 96;

// A block of panels stays in the first-level cache, if it can, while those rows pass over it.
constexpr int64_t kBlockWords = 4 * 1024;
constexpr int64_t kLeastPanels = 8;  // The widest tile.

constexpr int64_t kMostTileRows = 6;

// A last panel that is not full goes through a buffer that is.
void MultiplyStrip(const NarrowTiles& tiles, NarrowStrip strip, int64_t rows, int64_t columns) {
  const int64_t panels = columns / kPanelWidth;
  const int64_t done = panels * kPanelWidth;
  tiles.multiply_rows(strip, rows, panels);
  if (done == columns) return;

  float buffer[kMostTileRows][kPanelWidth] = {};
  for (int64_t r = 0; strip.start != nullptr && r < rows; ++r)
    std::copy_n(strip.start + r * strip.start_stride + done, columns - done, buffer[r]);
  NarrowStrip last = strip;
  last.out = buffer[0];
  last.start = strip.start == nullptr ? nullptr : buffer[0];
  last.start_stride = last.out_stride = kPanelWidth;
  last.packed += panels * strip.panel_stride;
  tiles.multiply_rows(last, rows, 1);
  for (int64_t r = 0; r < rows; ++r)
    std::copy_n(buffer[r], columns - done, strip.out + r * strip.out_stride + done);
}

struct PortableInt8 : Int8Unit<4> {
  static constexpr int kRows = 2;
  static constexpr int kSums = 8;

  static const Code* Broadcast(const Code* codes) { return codes; }
  static Sum Dot(Sum sums, const Code* terms, Ints weights) {
    using Words [[gnu::vector_size(sizeof(Ints))]] = uint32_t;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const auto codes = Ints(Words(weights) << (24 - 8 * i)) >> 24;
      sums += codes * int32_t{static_cast<int8_t>(terms[i])};
    }
    return sums;
  }
};

// The later term of a word comes first, as it does in x86's instruction.
struct PortableBf16 : Bf16Unit<4, float> {
  static constexpr int kRows = 2;
  static constexpr int kSums = 8;

  static const Code* Broadcast(const Code* codes) { return codes; }
  static Sum Dot(Sum sums, const Code* terms, Ints weights) {
    using Words [[gnu::vector_size(sizeof(Ints))]] = uint32_t;
    return sums + Floats(weights & ~0xFFFF) * terms[1] + Floats(Words(weights) << 16) * terms[0];
  }
};

#include "operators/products/narrow_tiles-inl.h"

}  // namespace

void MultiplyInBlocks(const PackedProduct& p, const NarrowTiles& tiles) {
  const int64_t lines = NumLines(p.k, tiles.precision);
  const int64_t panel_stride = PanelStride(p.k, tiles.precision);
  const int64_t x_stride = lines * TermsPerWord(tiles.precision);
  const int64_t row_bytes = x_stride * tiles.code_bytes;
  std::byte* const codes = ThreadScratch(std::min(p.m, kBlockRows) * row_bytes);
  RoundedRow rows[kBlockRows];

  for (int64_t first = 0; first < p.m; first += kBlockRows) {
    const int64_t m = std::min(kBlockRows, p.m - first);
    tiles.round_rows(codes, rows, p.x + first * p.k, m, p.k, x_stride);
    // Most loops start from a state of zeros, and most sequences are short.
    const bool zeros = std::all_of(rows, rows + m, [](RoundedRow row) { return row.scale == 0; });
    const int64_t width =
        m <= tiles.rows ? p.n : RoundUp(kBlockWords / panel_stride + 1, kLeastPanels) * kPanelWidth;
    for (int64_t column = 0; column < p.n; column += width) {
      for (int64_t r = 0; r < m; r += tiles.rows) {
        const int64_t row = first + r;
        MultiplyStrip(
            tiles,
            {.out = p.out + row * p.out_stride + column,
             .start = p.start == nullptr ? nullptr : p.start + row * p.start_stride + column,
             .x = codes + r * row_bytes,
             .rows = rows + r,
             .packed = p.packed + column / kPanelWidth * panel_stride,
             .out_stride = p.out_stride,
             .start_stride = p.start_stride,
             .x_stride = x_stride,
             .panel_stride = panel_stride,
             .lines = zeros ? 0 : lines},
            std::min(tiles.rows, m - r), std::min(width, p.n - column));
      }
    }
  }
}

const std::vector<NarrowKernel>& NarrowKernels() {
  static const std::vector<NarrowKernel> kernels = [] {
    std::vector<NarrowKernel> found;
#if defined(__x86_64__) || defined(__aarch64__)
    found = NativeNarrowKernels();
#endif
    found.push_back({Precision::kInt8, "portable code", 0, false, Multiply<PortableInt8>});
    found.push_back({Precision::kBf16, "portable code", 0, false, Multiply<PortableBf16>});
    return found;
  }();
  return kernels;
}

// Highway gives a better target a lower bit.
const NarrowKernel& NarrowKernelFor(Precision precision, int64_t simd_target) {
  return *std::ranges::find_if(NarrowKernels(), [&](const NarrowKernel& kernel) {
    return kernel.precision == precision &&
           (kernel.simd_target == 0 || simd_target <= kernel.simd_target);
  });
}

}  // namespace lodrt
