#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "operators/products/packed_product.h"

// The CPU's tuned kernels for convolutions. They are packed products whose rows lie anywhere in the
// input, in several pieces. As there, every element adds its terms in one order, whatever its tile.
namespace lodrt {

// `length` neighbouring inputs, from `input` floats after a patch's start. They meet the lines of
// the weights from `weight` on.
struct TapRun {
  int64_t input, weight, length;
};

inline constexpr int64_t kMaxPatches = 240;

// Output positions that have the same taps. A patch is all that one of them reads.
struct Patches {
  // Puts each input of one patch at the place of its weight. Taps that it lacks are left alone.
  void Gather(float* row, const float* patch) const {
    for (const TapRun& run : std::span(taps, num_taps))
      std::copy_n(patch + run.input, run.length, row + run.weight);
  }

  const int64_t* inputs;   // Where each patch starts, in floats.
  const int64_t* outputs;  // Where each result goes, in floats.
  int64_t count;           // At most kMaxPatches.
  const TapRun* taps;
  int64_t num_taps;
};

// How many rows of this width to finish at a time, so that they stay in the second-level cache.
inline int64_t RowsOfBlock(int64_t row_floats) {
  constexpr int64_t kBlockFloats = 24 * 1024;
  constexpr int64_t kLeastRows = 48;  // Enough to pay for reading the weights again, if narrow.
  const int64_t least = std::clamp<int64_t>(8 * kBlockFloats / row_floats, 1, kLeastRows);
  return std::max(least, kBlockFloats / row_floats);
}

struct ConvolutionKernels {
  // `packed` is a [k, n] matrix in the layout of packed_product.h, with the bias as the last line
  // of each panel.
  void (*convolve)(const Patches&, float* out, const float* x, const float* packed, int64_t k,
                   int64_t n);

  // For so few outputs that they would leave most of a panel empty. `filters` has a line for each:
  // its k weights, and then its bias.
  void (*convolve_narrow)(const Patches&, float* out, const float* x, const float* filters,
                          int64_t k, int64_t n);

  // Each of the channels has a filter of its own. `weights` has a line of them for each tap, and
  // each TapRun is one tap.
  void (*convolve_depthwise)(const Patches&, float* out, const float* x, const float* weights,
                             const float* bias, int64_t channels);

  // Adds to the gradient on those weights.
  void (*add_depthwise_gradient)(const Patches&, float* out, const float* x, const float* gradient,
                                 int64_t channels);

  // The rest are for mirrored_filters.h. Those that fold need a size of two panels' width or more.

  // x[i] + x[size - 1 - i] and x[i] - x[size - 1 - i], for each i below size / 2.
  void (*fold)(float* sums, float* differences, const float* x, int64_t size);

  // out[i] is a[i] + b[i] and out[size - 1 - i] is sign * (a[i] - b[i]), each with its bias.
  void (*unfold)(float* out, const float* a, const float* b, const float* bias, float sign,
                 int64_t size);

  // The elements at even places, and then the others.
  void (*deinterleave)(float* out, const float* x, int64_t size);
};

ConvolutionKernels ConvolutionKernelsFor(int64_t simd_target);

// Packs n filters for `convolve`, and returns the end of their panels. `weights` has k lines, which
// are `stride` apart.
float* PackFilters(const ProductKernels& kernels, float* packed, const float* weights,
                   const float* bias, int64_t k, int64_t n, int64_t stride);

}  // namespace lodrt
