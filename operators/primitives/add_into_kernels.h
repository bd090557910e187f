#pragma once

#include "operators/primitives/portable.h"

namespace lodrt::kernels {

// out += in, on one run of `size` elements. T: the element.
template <typename T>
struct AddInto {
  static constexpr bool kVectorizes = true;

  T* out;
  const T* in;
  int64_t size;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    lanes.ForEach(size, [&](int64_t i) { out[i] += in[i]; });
  }
};
LODRT_FLOAT_KERNELS(AddInto);

}  // namespace lodrt::kernels
