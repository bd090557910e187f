#pragma once

#include <algorithm>

#include "framework/runtime/kernel.h"
#include "operators/products/packed_product.h"

namespace lodrt {

// The other dtypes use the plain product.
constexpr bool HasTunedProduct(DType dtype) { return dtype == DType::kFloat32; }

// A product's rows as matrices: each row of x is `per_row` vectors of k, which become vectors of n.
struct ProductShape {
  ProductShape(const VarType& x, const VarType& result)
      : per_row(AxisView(x.shape, std::ssize(x.shape) - 1).outer),
        k(x.shape.back()),
        n(result.shape.back()) {}

  int64_t row_cost() const { return per_row * k * n; }

  // Calls body(first, count) on whole panels of the n columns, on as many threads as are worth it.
  void ForColumns(const RunContext& context, int64_t m, const auto& body) const {
    context.ParallelFor(NumPanels(n), m * k * kPanelWidth, [&](int64_t begin, int64_t end) {
      body(begin * kPanelWidth, std::min(n, end * kPanelWidth) - begin * kPanelWidth);
    });
  }

  int64_t per_row;
  int64_t k;
  int64_t n;
};

}  // namespace lodrt
