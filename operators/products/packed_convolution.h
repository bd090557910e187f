#pragma once

#include <algorithm>
#include <cstdint>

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
};

ConvolutionKernels ConvolutionKernelsFor(int64_t simd_target);

}  // namespace lodrt
