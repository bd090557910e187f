#pragma once

#include <cmath>

#include "operators/primitives/ids.h"
#include "operators/primitives/segment_pass.h"

namespace lodrt::kernels {

// Sums the squares of `size` elements by column, as if they were rows of kColumns. That gives the
// lanes, and the CPU's vectors, separate totals. T: the element.
template <typename T>
struct SquaresByColumn {
  using Value = double;
  using Op = reduce::plus;
  static constexpr int64_t kColumns = 256;

  double* out;
  const T* in;
  int64_t size;

  // The elements after the last whole row.
  LODRT_PORTABLE double Init(int64_t /*segment*/, int64_t column) const {
    return column < size % kColumns ? Transform(size / kColumns, column) : 0;
  }
  LODRT_PORTABLE double Transform(int64_t row, int64_t column) const {
    const double value = in[row * kColumns + column];
    return value * value;
  }
  LODRT_PORTABLE void Finish(int64_t /*segment*/, int64_t column, double total) const {
    out[column] = total;
  }
};

template <typename T>
using SquaresPass = SegmentPass<SquaresByColumn<T>>;
LODRT_FLOAT_KERNELS(SquaresPass);

// The factor that clips, from `count` squared norms. It reports 1 for NaN, and 0 for infinity.
struct ClipScale {
  double* out;
  const double* in;
  int64_t count;
  double max_norm;
  FaultSink faults;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    lanes.ForEach(1, [&](int64_t) {
      double total = 0;
      for (int64_t i = 0; i < count; ++i) total += in[i];
      if (!std::isfinite(total)) Report(faults, scalar_math::IsNan(total) ? 1 : 0, 0);
      *out = max_norm / scalar_math::Maximum(std::sqrt(total), max_norm);
    });
  }
};
LODRT_KERNEL(ClipScale);

// T: the element.
template <typename T>
struct ClipElements {
  static constexpr bool kVectorizes = true;

  T* out;
  const T* in;
  int64_t size;
  T low, high;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    lanes.ForEach(size, [&](int64_t i) {
      const T raised = in[i] < low ? low : in[i];
      out[i] = raised > high ? high : raised;
    });
  }
};
LODRT_FLOAT_KERNELS(ClipElements);

}  // namespace lodrt::kernels
