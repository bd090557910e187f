#pragma once

#include "operators/primitives/portable.h"

namespace lodrt::kernels {

// Adds each sequence's rows of a chunk to its total. An item is a sequence, in rank order.
// T: the element.
template <typename T>
struct AddSteps {
  T* out;
  const T* in;
  const int64_t* batch_sizes;
  int64_t steps, width;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t rank, const Lanes& lanes) const {
    int64_t row = rank;
    for (int64_t step = 0; step < steps && rank < batch_sizes[step]; row += batch_sizes[step++]) {
      lanes.ForEach(width, [&](int64_t i) { out[rank * width + i] += in[row * width + i]; });
    }
  }
};
LODRT_FLOAT_KERNELS(AddSteps);

}  // namespace lodrt::kernels
