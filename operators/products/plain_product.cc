// The only file that includes Eigen, at the compiler's baseline instruction set: two builds of
// Eigen in one binary would break the one-definition rule.

#include "operators/products/plain_product.h"

#include <Eigen/Core>
#include <algorithm>

#include "operators/primitives/running_total.h"

namespace lodrt {
namespace {

template <typename T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <typename T>
Eigen::Map<const Matrix<T>> Read(const T* data, int64_t rows, int64_t columns) {
  return {data, rows, columns};
}

}  // namespace

template <typename T>
void AddPlainProduct(T* out, const T* x, const T* w, int64_t m, int64_t k, int64_t n,
                     bool transposed) {
  Eigen::Map<Matrix<T>> sum(out, m, n);
  if (transposed) {
    sum.noalias() += Read(x, m, k) * Read(w, n, k).transpose();
  } else {
    sum.noalias() += Read(x, m, k) * Read(w, k, n);
  }
}

template <typename T>
void AddPlainOuterSum(T* out, const T* x, const T* y, int64_t m, int64_t k, int64_t n) {
  // Eigen would add the terms of a narrow product one after another, however many there are.
  constexpr int64_t kRows = RunningTotal::kRowsInTerm;
  for (int64_t first = 0; first < m; first += kRows) {
    const int64_t rows = std::min(kRows, m - first);
    Eigen::Map<Matrix<T>>(out, k, n).noalias() +=
        Read(x + first * k, rows, k).transpose() * Read(y + first * n, rows, n);
  }
}

template void AddPlainProduct(float*, const float*, const float*, int64_t, int64_t, int64_t, bool);
template void AddPlainProduct(double*, const double*, const double*, int64_t, int64_t, int64_t,
                              bool);
template void AddPlainOuterSum(float*, const float*, const float*, int64_t, int64_t, int64_t);
template void AddPlainOuterSum(double*, const double*, const double*, int64_t, int64_t, int64_t);

}  // namespace lodrt
