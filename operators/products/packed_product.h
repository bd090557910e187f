#pragma once

#include <cstdint>

namespace lodrt {

// A packed [k, n] matrix is a list of panels of 16 columns, one cache line, padded with zeros. A
// panel holds its k lines in order, so the product reads it straight through.
inline constexpr int64_t kPanelWidth = 16;

constexpr int64_t NumPanels(int64_t n) { return (n + kPanelWidth - 1) / kPanelWidth; }

// In floats. A last line holds the panel's product with a row of zeros, and also keeps panels that
// are read side by side out of one cache set.
constexpr int64_t PanelStride(int64_t k) { return (k + 1) * kPanelWidth; }

// out[m, n] = start + x[m, k] * packed[k, n].
//
// Every element is start, then each of the k terms added in order, whatever the tile that it falls
// in. So a row's result is the same in any batch and on any number of threads.
struct PackedProduct {
  float* out;
  const float* start;  // Null for zeros. It may be `out`.
  const float* x;
  const float* packed;
  int64_t m, k, n;
  int64_t out_stride, start_stride;  // The rows of x are dense.
};

// out[k, n] += transpose(x[m, k]) * y[m, n]. Up to 256 rows are added up apart, and then to `out`.
struct OuterSum {
  float* out;
  const float* x;
  const float* y;
  int64_t m, k, n;
  int64_t stride;  // Of the rows of `out` and `y`.
};

struct ProductKernels {
  // Packs the [k, n] matrix whose element (i, j) is in[i * k_stride + j * n_stride].
  void (*pack)(float* packed, const float* in, int64_t k, int64_t n, int64_t k_stride,
               int64_t n_stride);
  void (*multiply)(const PackedProduct&);
  void (*add_outer_sum)(const OuterSum&);
};

ProductKernels ProductKernelsFor(int64_t simd_target);

}  // namespace lodrt
