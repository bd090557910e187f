#pragma once

#include <cstdint>

namespace lodrt {

// The products of float64, and of float32 when the `optimize` flag is off. All matrices are dense
// and row-major, and each function adds to `out`. T is float or double.

// out[m, n] += x[m, k] * w, where w is [k, n] or, if `transposed`, [n, k].
template <typename T>
void AddPlainProduct(T* out, const T* x, const T* w, int64_t m, int64_t k, int64_t n,
                     bool transposed);

// out[k, n] += transpose(x[m, k]) * y[m, n].
template <typename T>
void AddPlainOuterSum(T* out, const T* x, const T* y, int64_t m, int64_t k, int64_t n);

}  // namespace lodrt
