#pragma once

// Stands in for CUB's WarpReduce, with its documented terms: all 32 lanes take part, each warp has
// its own storage, and only lane 0 gets a result.

#include <cuda_runtime.h>

#include <cstring>

namespace cub {

template <typename T>
class WarpReduce {
 public:
  struct TempStorage {
    T values[32];
  };

  explicit WarpReduce(TempStorage& storage) : values_(storage.values) {}

  template <typename Op>
  T Reduce(T value, Op op) {
    lodrt::emulation::Require(blockDim.x % 32 == 0 && blockDim.y == 1,
                              "WarpReduce needs whole warps");
    const unsigned lane = threadIdx.x % 32;
    values_[lane] = value;
    __syncthreads();
    if (lane != 0) {
      std::memset(static_cast<void*>(&value), 0xFF, sizeof(T));
      return value;
    }
    for (int step = 1; step < 32; step *= 2) {
      for (int i = 0; i < 32; i += 2 * step) values_[i] = op(values_[i], values_[i + step]);
    }
    return values_[0];
  }

 private:
  T* values_;
};

}  // namespace cub
