#pragma once

#include "operators/primitives/segment_pass.h"

namespace lodrt::kernels {

// Adds all rows to `out`, as one segment. T: the element.
template <typename T>
struct RowSum {
  using Value = T;
  using Op = reduce::plus;

  T* out;
  const T* in;
  int64_t width;

  LODRT_PORTABLE T Init(int64_t /*segment*/, int64_t column) const { return out[column]; }
  LODRT_PORTABLE T Transform(int64_t row, int64_t column) const { return in[row * width + column]; }
  LODRT_PORTABLE void Finish(int64_t /*segment*/, int64_t column, T total) const {
    out[column] = total;
  }
};

template <typename T>
using RowSumPass = SegmentPass<RowSum<T>>;
LODRT_NUMBER_KERNELS(RowSumPass);

// Adds a number to one element. T: the element.
template <typename T>
struct AddNumber {
  T* out;
  T in;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    lanes.ForEach(1, [&](int64_t) { *out += in; });
  }
};
LODRT_FLOAT_KERNELS(AddNumber);

}  // namespace lodrt::kernels
