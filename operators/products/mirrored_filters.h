#pragma once

#include <array>
#include <cstdint>

#include "operators/products/packed_convolution.h"
#include "operators/products/packed_product.h"

namespace lodrt {

// A bank of filters whose symmetries save multiplications, as those of a Fourier transform or of a
// sinc layer do. The weights must have them exactly, so results change only by rounding,
// unless the sum of two inputs overflows.
//
// Each filter reads the same from both ends, or the same but for its sign. Two inputs then share
// each weight, so they are added or subtracted first, which saves half:
//   a x0 + b x1 + b x2 + a x3  =  a (x0 + x3) + b (x1 + x2)
//   a x0 + b x1 - b x2 - a x3  =  a (x0 - x3) + b (x1 - x2)
// The first tap may be unpaired, as it is in a periodic window. All filters of one sign must come
// before those of the other, so a bank has two *parts*.
//
// A part may also end with the *twins* of its first filters, last to first. A twin has every other
// tap negated, which mirrors its frequencies. Twins share their two half sums, which saves half
// again:
//   (a x0 + c x2) + (b x1 + d x3)   and   (a x0 + c x2) - (b x1 + d x3)
class MirroredFilters {
 public:
  // With fewer taps or filters, folding the inputs would cost what it saves.
  static bool IsWorthTrying(int64_t k, int64_t n) {
    return k > 2 * kPanelWidth && n >= kPanelWidth;
  }

  // In floats, for a [k, n] matrix of weights.
  static int64_t PackedSize(int64_t k, int64_t n);

  // Packs the filters if they are such a bank, and otherwise notes that they are not.
  static void Pack(const ProductKernels& kernels, float* packed, const float* weights,
                   const float* bias, int64_t k, int64_t n);

  explicit MirroredFilters(const float* packed);

  bool were_found() const { return layout_.k > 0; }

  // As ConvolutionKernels::convolve.
  void Convolve(const ConvolutionKernels& kernels, const Patches& patches, float* out,
                const float* x) const;

 private:
  struct Part {
    int64_t half() const { return (count + 1) / 2; }

    int64_t first, count;  // Of the filters.
    int64_t packed_at;     // Its panels. With twins, those of one half, and then all biases.
    bool subtracts;
    float twin_sign;  // That of a twin's first tap, against the filter's. 0 without twins.
  };

  // The start of the packed form.
  struct Layout {
    // A folded filter is just the filter's start: any unpaired tap, the first of each
    // pair, and any in the middle.
    int64_t terms() const { return k - (k - unpaired) / 2; }

    // With twins, these come first.
    int64_t even_terms() const { return (terms() + 1) / 2; }

    int64_t k;
    int64_t unpaired;  // 1 if the first tap is in no pair.
    std::array<Part, 2> parts;
  };

  static constexpr int64_t kLayoutFloats = 2 * kPanelWidth;
  static_assert(sizeof(Layout) <= kLayoutFloats * sizeof(float));

  static Layout Find(const float* weights, int64_t k, int64_t n);
  void ConvolveTwins(const ConvolutionKernels& kernels, const Part& part, const Patches& folded,
                     float* out, const float* x, float* scratch) const;

  Layout layout_;
  const float* packed_;
};

}  // namespace lodrt
