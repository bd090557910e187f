#include "operators/primitives/broadcast.h"

#include <algorithm>

namespace lodrt {

Broadcast::Broadcast(const Shape& out, const Shape& a, const Shape& b)
    : run_axes_(static_cast<int>(out.size())) {
  std::ranges::copy(out, sizes_);
  for (int operand = 0; operand < 2; ++operand) {
    const Shape& shape = operand == 0 ? a : b;
    int64_t stride = 1;
    for (size_t back = 1; back <= shape.size(); ++back) {
      const int64_t size = shape[shape.size() - back];
      if (size != 1) strides_[operand][out.size() - back] = stride;
      stride *= size;
    }
  }
  for (; run_axes_ > 0; --run_axes_) {
    const int axis = run_axes_ - 1;
    if (sizes_[axis] == 1) continue;
    const bool repeats[2] = {strides_[0][axis] == 0, strides_[1][axis] == 0};
    if (run_length_ != 1 && !std::ranges::equal(repeats, repeats_)) break;
    std::ranges::copy(repeats, repeats_);
    run_length_ *= sizes_[axis];
  }
  runs_ = NumElements(out) == 0 ? 0 : NumElements(std::span(out).first(run_axes_));
}

}  // namespace lodrt
