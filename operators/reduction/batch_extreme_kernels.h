#pragma once

#include "operators/primitives/segment_pass.h"

namespace lodrt::kernels {

// The extreme of each column, with all rows as one segment.
// T: the element. Choice: reduce::maximum or reduce::minimum.
template <typename T, typename Choice>
struct ColumnExtreme {
  using Value = T;
  using Op = Choice;

  T* out;
  const T* in;
  int64_t width;

  LODRT_PORTABLE T Init(int64_t /*segment*/, int64_t /*column*/) const {
    return Op::template Identity<T>();
  }
  LODRT_PORTABLE T Transform(int64_t row, int64_t column) const { return in[row * width + column]; }
  LODRT_PORTABLE void Finish(int64_t /*segment*/, int64_t column, T extreme) const {
    out[column] = extreme;
  }
};

template <typename T>
using ColumnMaxPass = SegmentPass<ColumnExtreme<T, reduce::maximum>>;
LODRT_NUMBER_KERNELS(ColumnMaxPass);

template <typename T>
using ColumnMinPass = SegmentPass<ColumnExtreme<T, reduce::minimum>>;
LODRT_NUMBER_KERNELS(ColumnMinPass);

}  // namespace lodrt::kernels
