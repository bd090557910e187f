#pragma once

#include <limits>

#include "operators/primitives/portable.h"

// Neither MPI nor NCCL promises that NaN wins a minimum or a maximum. So `size` marks follow the
// `size` values through the reduction.
namespace lodrt::kernels {

// T: the element.
template <typename T>
struct MarkNans {
  T* values;
  int64_t size;
  T mark;  // It beats 0.

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    lanes.ForEach(size, [&](int64_t i) { values[size + i] = values[i] != values[i] ? mark : 0; });
  }
};
LODRT_FLOAT_KERNELS(MarkNans);

// T: the element.
template <typename T>
struct RestoreNans {
  T* values;
  int64_t size;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    lanes.ForEach(size, [&](int64_t i) {
      if (values[size + i] != 0) values[i] = std::numeric_limits<T>::quiet_NaN();
    });
  }
};
LODRT_FLOAT_KERNELS(RestoreNans);

}  // namespace lodrt::kernels
