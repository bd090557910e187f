#pragma once

#include "operators/primitives/ids.h"
#include "operators/primitives/move_kernels.h"
#include "operators/primitives/segment_pass.h"

namespace lodrt::kernels {

// Copies the table's row for each id. T: the element.
template <typename T>
struct Lookup {
  T* out;
  const T* table;
  Ids ids;
  int64_t table_rows, width;
  FaultSink faults;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    if (CheckId(faults, ids[item], table_rows))
      CopyRun(out + item * width, table + ids[item] * width, width, lanes);
  }
};
LODRT_FLOAT_KERNELS(Lookup);

// Sums each segment of the rows, taken in the given order. T: the element.
template <typename T>
struct SumById {
  using Value = T;
  using Op = reduce::plus;

  T* out;
  const T* in;
  const int64_t* order;
  int64_t width;

  LODRT_PORTABLE T Init(int64_t /*segment*/, int64_t /*column*/) const { return 0; }
  LODRT_PORTABLE T Transform(int64_t row, int64_t column) const {
    return in[order[row] * width + column];
  }
  LODRT_PORTABLE void Finish(int64_t segment, int64_t column, T total) const {
    out[segment * width + column] = total;
  }
};

template <typename T>
using SumByIdPass = SegmentPass<SumById<T>>;
LODRT_FLOAT_KERNELS(SumByIdPass);

}  // namespace lodrt::kernels
