#pragma once

#include "operators/primitives/ids.h"

namespace lodrt::kernels {

// Takes each label's class from `in` or, unless `picks`, puts it among zeros. An item is one label
// of one row. T: the element.
template <typename T>
struct Pick {
  bool picks;
  T* out;
  const T* in;
  Ids labels;
  int64_t in_stride, label_stride;
  int64_t per_row, classes;
  FaultSink faults;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    const int64_t row = item / per_row;
    const int64_t i = item % per_row;
    const int64_t label = labels[row * label_stride + i];
    const bool valid = CheckId(faults, label, classes);
    const T* source = in + row * in_stride;
    if (picks) {
      lanes.ForEach(1, [&](int64_t) { out[item] = valid ? source[i * classes + label] : 0; });
    } else {
      lanes.ForEach(classes,
                    [&](int64_t c) { out[item * classes + c] = c == label ? source[i] : 0; });
    }
  }
};
LODRT_FLOAT_KERNELS(Pick);

}  // namespace lodrt::kernels
