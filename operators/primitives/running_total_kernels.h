#pragma once

#include "operators/primitives/portable.h"

namespace lodrt::kernels {

// Moves a sum into the float64 total of the sums before it, or with `settles`, the other way. There
// is one item. T: the element of the sum.
template <typename T>
struct CarrySum {
  static constexpr bool kVectorizes = true;

  T* sum;
  double* carried;
  int64_t size;
  bool settles;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*item*/, const Lanes& lanes) const {
    lanes.ForEach(size, [&](int64_t i) {
      const double total = carried[i] + sum[i];
      carried[i] = total;
      sum[i] = settles ? static_cast<T>(total) : T{0};
    });
  }
};
LODRT_FLOAT_KERNELS(CarrySum);

}  // namespace lodrt::kernels
