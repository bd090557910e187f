#pragma once

#include <string_view>
#include <vector>

#include "framework/tensor/precision.h"
#include "operators/products/packed_product.h"

// The packed product in int8 and bf16. It takes and gives float32, and rounds each row of x as it
// comes. Element (i, j) of the result is
//   start + (sum of the codes' products) * (scale of column j) * (scale of row i).
// No row looks at another, and int8 sums are exact, so in int8 all kernels give the same bits.
namespace lodrt {

// As in float32, a panel is 16 columns, and a line has a 32-bit word for each. But a word holds the
// codes of 4 or 2 neighbouring terms, which is what a dot-product instruction takes.
constexpr int64_t TermsPerWord(Precision precision) { return 4 / BytesOfCode(precision); }

constexpr int64_t NumLines(int64_t k, Precision precision) {
  return (k + TermsPerWord(precision) - 1) / TermsPerWord(precision);
}

// In words. After the codes comes a line of the columns' scales, which in bf16 are 1 or NaN. Then
// comes one with the sum of each column's int8 codes.
constexpr int64_t PanelStride(int64_t k, Precision precision) {
  if (precision == Precision::kFloat32) return PanelStride(k);
  return (NumLines(k, precision) + 2) * kPanelWidth;
}

struct NarrowKernel {
  Precision precision;
  std::string_view name;
  int64_t simd_target;  // The flag `simd` must allow this one. Or 0, for the portable kernels.
  bool has_faster_arithmetic;  // Than the float32 kernel of that target.
  void (*multiply)(const PackedProduct&);
};

// Those that this CPU runs, fastest first.
const std::vector<NarrowKernel>& NarrowKernels();

const NarrowKernel& NarrowKernelFor(Precision precision, int64_t simd_target);

}  // namespace lodrt
