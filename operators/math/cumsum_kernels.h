#pragma once

#include <type_traits>

#include "operators/primitives/scalar_math.h"

namespace lodrt::kernels {

// Running sums along the middle axis of [outer, size, inner]. An item is one of `outer`.
// T: the element.
template <typename T>
struct CumulativeSum {
  T* out;
  const T* in;
  int64_t size, inner;
  bool reverse;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    using Sum = std::conditional_t<std::is_integral_v<T>, T, double>;
    lanes.ForEach(inner, [&](int64_t column) {
      Sum sum = 0;
      for (int64_t i = 0; i < size; ++i) {
        const int64_t at = (item * size + (reverse ? size - 1 - i : i)) * inner + column;
        sum = scalar_math::Add(sum, Sum{in[at]});
        out[at] = static_cast<T>(sum);
      }
    });
  }
};
LODRT_NUMBER_KERNELS(CumulativeSum);

}  // namespace lodrt::kernels
