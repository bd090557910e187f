#pragma once

#include "operators/primitives/portable.h"
#include "operators/primitives/scalar_math.h"

namespace lodrt::kernels {

// An item is one line of one result. T: the element.
template <typename T>
struct Matmul {
  // Element (i, j) of a row's matrix `batch`, after any transpose.
  struct Matrices {
    const T* data;
    int64_t row_stride, batch_stride, i_stride, j_stride;
  };

  T* out;
  Matrices a, b;
  int64_t batches, m, k, n;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    const int64_t row = item / m / batches;
    const int64_t batch = item / m % batches;
    const T* line = a.data + row * a.row_stride + batch * a.batch_stride + item % m * a.i_stride;
    const T* matrix = b.data + row * b.row_stride + batch * b.batch_stride;
    lanes.ForEach(n, [&](int64_t j) {
      T sum = 0;
      for (int64_t i = 0; i < k; ++i) {
        sum = scalar_math::Add(
            sum, scalar_math::Mul(line[i * a.j_stride], matrix[i * b.i_stride + j * b.j_stride]));
      }
      out[item * n + j] = sum;
    });
  }
};
LODRT_NUMBER_KERNELS(Matmul);

}  // namespace lodrt::kernels
