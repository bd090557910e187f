#pragma once

#include "framework/tensor/shape.h"
#include "operators/primitives/portable.h"

namespace lodrt::kernels {

// An item is one run along the last axis of the output. T: the element.
template <typename T>
struct Transpose {
  T* out;
  const T* in;
  int rank;                       // With the rows as axis 0.
  int64_t sizes[kMaxRank + 1];    // Of the output.
  int64_t strides[kMaxRank + 1];  // In the input, for each axis of the output.

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    const int last = rank - 1;
    const T* source = in;
    int64_t rest = item;
    for (int axis = last; axis-- > 0; rest /= sizes[axis])
      source += rest % sizes[axis] * strides[axis];
    T* target = out + item * sizes[last];
    lanes.ForEach(sizes[last], [&](int64_t i) { target[i] = source[i * strides[last]]; });
  }
};
LODRT_NUMBER_KERNELS(Transpose);
LODRT_KERNEL(Transpose<uint8_t>);

}  // namespace lodrt::kernels
