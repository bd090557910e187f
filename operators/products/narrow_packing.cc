#include "operators/products/narrow_packing.h"

#include <cstring>

#include "operators/products/narrow_product.h"

namespace lodrt {
namespace {

template <typename Code>
void Pack(float* packed, const NarrowStream& matrix, int64_t groups) {
  constexpr int64_t kTerms = sizeof(float) / sizeof(Code);
  const int64_t n = matrix.shape[matrix.axis];
  const int64_t k = NumElements(matrix.shape) / n;
  const int64_t stride = PanelStride(k, matrix.precision);
  const int64_t width = n / groups;
  std::fill_n(packed, groups * NumPanels(width) * stride, 0.0F);

  std::vector<float*> tops(n);  // Each column's first word.
  for (int64_t j = 0; j < n; ++j) {
    const int64_t panel = j / width * NumPanels(width) + j % width / kPanelWidth;
    tops[j] = packed + panel * stride + j % width % kPanelWidth;
  }

  std::vector<int32_t> sums(n);
  int64_t term = 0;
  int64_t column = 0;
  const bool by_column = matrix.axis == 0;
  matrix.codes([&](std::string_view piece) {
    for (const Code code :
         std::span(reinterpret_cast<const Code*>(piece.data()), piece.size() / sizeof(Code))) {
      auto* const word = reinterpret_cast<char*>(tops[column] + term / kTerms * kPanelWidth);
      std::memcpy(word + term % kTerms * sizeof(Code), &code, sizeof(Code));
      if constexpr (sizeof(Code) == 1) sums[column] += code;
      if (by_column && ++term == k) term = 0, ++column;
      if (!by_column && ++column == n) column = 0, ++term;
    }
  });

  for (int64_t j = 0; j < n; ++j) {
    tops[j][stride - 2 * kPanelWidth] = (*matrix.scales)[j];
    std::memcpy(tops[j] + stride - kPanelWidth, &sums[j], sizeof(int32_t));
  }
}

}  // namespace

void PackNarrow(float* packed, const NarrowStream& matrix, int64_t groups) {
  matrix.precision == Precision::kInt8 ? Pack<int8_t>(packed, matrix, groups)
                                       : Pack<uint16_t>(packed, matrix, groups);
}

}  // namespace lodrt
