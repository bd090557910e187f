#include "operators/products/packed_convolution.h"

#include <span>

#include "memory/pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/products/packed_convolution.cc"
#include <hwy/foreach_target.h>  // Must come before the next three.
#include <hwy/highway.h>

#include "operators/primitives/simd_dispatch.h"
#include "operators/products/product_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {
namespace {

using namespace product_tile;  // NOLINT(google-build-using-namespace)

constexpr int kDotProducts = 6;  // At a time, to keep the multiply-add units busy.

struct Job {
  Patches patches;
  float* out;
  const float* x;
  const float* packed;
  int64_t k, n;
};

// The tile of kVectors vectors from `column`, for kRows patches from `first`.
template <int kRows, int kVectors>
HWY_NOINLINE void ConvolveTile(const Job& job, int64_t first, int64_t column) {
  const D d;
  const int64_t panel_stride = PanelStride(job.k);
  const float* const panel = job.packed + column / kPanelWidth * panel_stride;
  const float* x[kRows];
  V sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    x[r] = job.x + job.patches.inputs[first + r];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v)
      sums[r][v] = hn::Load(d, VectorOf(panel + job.k * kPanelWidth, panel_stride, v));
  }

  for (const TapRun& run : std::span(job.patches.taps, job.patches.num_taps)) {
    const float* line = panel + run.weight * kPanelWidth;
    const int64_t end = run.input + run.length;
#pragma GCC unroll 2
    for (int64_t at = run.input; at != end; ++at) {
      AddTerm<0>(
          sums, [&](int r) HWY_ATTR { return x[r][at]; }, line, panel_stride);
      line += kPanelWidth;
    }
  }

  const int64_t columns = job.n - column;
  if (columns >= kVectors * kLanes) {
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      float* const out = job.out + job.patches.outputs[first + r] + column;
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], d, out + v * kLanes);
    }
    return;
  }
  // A last panel that is not full goes through a buffer that is.
  alignas(kAlignment) float buffer[kRows][RoundUp(kVectors * kLanes, kPanelWidth)];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], d, buffer[r] + v * kLanes);
  }
  for (int r = 0; r < kRows; ++r) {
    float* const out = job.out + job.patches.outputs[first + r] + column;
    const int64_t whole = columns / kPanelWidth * kPanelWidth;
    std::copy_n(buffer[r], whole, out);
    CopyFew(out + whole, buffer[r] + whole, columns - whole);
  }
}

template <int kRows, int kPanels = PanelsFor(kRows)>
HWY_INLINE void ConvolveColumns(const Job& job, int64_t first, int64_t column, int64_t end) {
  // A tile may hang over the end, as long as it has work for its last panel and its first vector.
  constexpr int64_t kLeast = std::max<int64_t>((kPanels - 1) * kPanelWidth, kLanes) + 1;
  for (; end - column >= kLeast; column += kPanels * kPanelWidth)
    ConvolveTile<kRows, kPanels * kPanelVectors>(job, first, column);
  if (column >= end) return;
  if constexpr (kPanels > 1) {
    ConvolveColumns<kRows, kPanels / 2>(job, first, column, end);
  } else {
    ConvolveTile<kRows, 1>(job, first, column);
  }
}

template <int kRows = kMaxRows>
HWY_INLINE void ConvolveRows(const Job& job, int64_t first, int64_t rows, int64_t column,
                             int64_t end) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return ConvolveRows<kRows - 1>(job, first, rows, column, end);
  }
  ConvolveColumns<kRows>(job, first, column, end);
}

void Convolve(const Patches& patches, float* out, const float* x, const float* packed, int64_t k,
              int64_t n) {
  const Job job{patches, out, x, packed, k, n};
  const int64_t width = patches.count <= kMaxRows ? n : BlockColumns(n, std::min(k, kBlockFloats));
  for (int64_t column = 0; column < n; column += width) {
    for (int64_t first = 0, rows = 0; first < patches.count; first += rows) {
      rows = RowsOfNextStrip(patches.count - first);
      ConvolveRows(job, first, rows, column, std::min(n, column + width));
    }
  }
}

// Dot products of one filter with several patches. A vector's lanes hold different terms of a sum.
void AddDotProducts(const Patches& patches, int64_t first, float* out, const float* x,
                    const float* filter, float bias) {
  const hn::CappedTag<float, 8> d;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(d));
  const float* in[kDotProducts];
  hn::Vec<decltype(d)> sums[kDotProducts];
  float tails[kDotProducts];
#pragma GCC unroll 8
  for (int r = 0; r < kDotProducts; ++r) {
    in[r] = x + patches.inputs[std::min(first + r, patches.count - 1)];
    sums[r] = hn::Zero(d);
    tails[r] = bias;
  }
  for (const TapRun& run : std::span(patches.taps, patches.num_taps)) {
    const float* weights = filter + run.weight;
    const int64_t end = run.input + run.length;
    int64_t at = run.input;
    for (; at + kWidth <= end; at += kWidth, weights += kWidth) {
      const auto line = hn::LoadU(d, weights);
#pragma GCC unroll 8
      for (int r = 0; r < kDotProducts; ++r)
        sums[r] = MulAdd(hn::LoadU(d, in[r] + at), line, sums[r]);
    }
    for (; at < end; ++at, ++weights) {
#pragma GCC unroll 8
      for (int r = 0; r < kDotProducts; ++r) tails[r] += in[r][at] * *weights;
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kDotProducts; ++r) {
    out[patches.outputs[std::min(first + r, patches.count - 1)]] =
        tails[r] + GetLane(SumOfLanes(d, sums[r]));
  }
}

void ConvolveNarrow(const Patches& patches, float* out, const float* x, const float* filters,
                    int64_t k, int64_t n) {
  for (int64_t first = 0; first < patches.count; first += kDotProducts) {
    for (int64_t column = 0; column < n; ++column) {
      const float* const filter = filters + column * (k + 1);
      AddDotProducts(patches, first, out + column, x, filter, filter[k]);
    }
  }
}

// Calls body(tag, count, channel) to cover the channels with `count` vectors at a time, and their
// tail with single lanes.
HWY_INLINE void ForChannels(int64_t channels, const auto& body) {
  int64_t channel = 0;
  for (; channel + 8 * kLanes <= channels; channel += 8 * kLanes)
    body(D(), std::integral_constant<int, 8>(), channel);
  for (; channel + 2 * kLanes <= channels; channel += 2 * kLanes)
    body(D(), std::integral_constant<int, 2>(), channel);
  for (; channel + kLanes <= channels; channel += kLanes)
    body(D(), std::integral_constant<int, 1>(), channel);
  for (; channel < channels; ++channel)
    body(hn::CappedTag<float, 1>(), std::integral_constant<int, 1>(), channel);
}

void ConvolveDepthwise(const Patches& given, float* out, const float* x, const float* weights,
                       const float* bias, int64_t channels) {
  const Patches patches = given;  // A copy, which the stores cannot alias.
  for (int64_t i = 0; i < patches.count; ++i) {
    const float* const patch = x + patches.inputs[i];
    float* const result = out + patches.outputs[i];
    ForChannels(channels, [&](auto d, auto count, int64_t channel) HWY_ATTR {
      constexpr int kCount = count;
      hn::Vec<decltype(d)> sums[kCount];
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) sums[v] = hn::LoadU(d, bias + channel + v * kLanes);
      for (const TapRun& tap : std::span(patches.taps, patches.num_taps)) {
        const float* const in = patch + tap.input + channel;
        const float* const line = weights + tap.weight * channels + channel;
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v)
          sums[v] = MulAdd(hn::LoadU(d, in + v * kLanes), hn::LoadU(d, line + v * kLanes), sums[v]);
      }
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) hn::StoreU(sums[v], d, result + channel + v * kLanes);
    });
  }
}

void AddDepthwiseGradient(const Patches& patches, float* out, const float* x, const float* gradient,
                          int64_t channels) {
  ForChannels(channels, [&](auto d, auto count, int64_t channel) HWY_ATTR {
    constexpr int kCount = count;
    for (const TapRun& tap : std::span(patches.taps, patches.num_taps)) {
      hn::Vec<decltype(d)> sums[kCount];
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) sums[v] = hn::Zero(d);
      for (int64_t i = 0; i < patches.count; ++i) {
        const float* const in = x + patches.inputs[i] + tap.input + channel;
        const float* const term = gradient + patches.outputs[i] + channel;
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v)
          sums[v] = MulAdd(hn::LoadU(d, in + v * kLanes), hn::LoadU(d, term + v * kLanes), sums[v]);
      }
      float* const line = out + tap.weight * channels + channel;
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v)
        hn::StoreU(hn::LoadU(d, line + v * kLanes) + sums[v], d, line + v * kLanes);
    }
  });
}

void Fold(float* sums, float* differences, const float* x, int64_t size) {
  const D d;
  const int64_t pairs = size / 2;
  for (int64_t next = 0; next < pairs; next += kLanes) {
    const int64_t i = std::min(next, pairs - kLanes);  // The last vector overlaps the one before.
    const V front = hn::LoadU(d, x + i);
    const V back = hn::Reverse(d, hn::LoadU(d, x + size - i - kLanes));
    hn::StoreU(front + back, d, sums + i);
    hn::StoreU(front - back, d, differences + i);
  }
}

void Unfold(float* out, const float* a, const float* b, const float* bias, float sign,
            int64_t size) {
  const D d;
  const int64_t half = (size + 1) / 2;
  for (int64_t next = 0; next < half; next += kLanes) {
    const int64_t i = std::min(next, half - kLanes);
    const int64_t j = size - i - kLanes;
    const V left = hn::LoadU(d, a + i);
    const V right = hn::LoadU(d, b + i);
    hn::StoreU(MulAdd(hn::Set(d, sign), hn::Reverse(d, left - right), hn::LoadU(d, bias + j)), d,
               out + j);
    hn::StoreU(left + right + hn::LoadU(d, bias + i), d, out + i);
  }
}

void Deinterleave(float* out, const float* x, int64_t size) {
  const D d;
  float* const odd = out + (size + 1) / 2;
  int64_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    V evens;
    V odds;
    hn::LoadInterleaved2(d, x + i, evens, odds);
    hn::StoreU(evens, d, out + i / 2);
    hn::StoreU(odds, d, odd + i / 2);
  }
  for (; i < size; ++i) (i % 2 == 0 ? out : odd)[i / 2] = x[i];
}

}  // namespace

ConvolutionKernels KernelsOfConvolution() {
  return {Convolve, ConvolveNarrow, ConvolveDepthwise, AddDepthwiseGradient,
          Fold,     Unfold,         Deinterleave};
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(KernelsOfConvolution);

ConvolutionKernels ConvolutionKernelsFor(int64_t simd_target) {
  return LODRT_FOR_TARGET(KernelsOfConvolution, simd_target)();
}

float* PackFilters(const ProductKernels& kernels, float* packed, const float* weights,
                   const float* bias, int64_t k, int64_t n, int64_t stride) {
  kernels.pack(packed, weights, k, n, stride, 1);
  for (int64_t column = 0; column < n; column += kPanelWidth, packed += PanelStride(k))
    std::copy_n(bias + column, std::min(kPanelWidth, n - column), packed + k * kPanelWidth);
  return packed;
}

}  // namespace lodrt
#endif
