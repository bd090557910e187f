#include "operators/primitives/broadcast.h"

namespace lodrt {

Broadcast::Broadcast(const Shape& out, const std::vector<Shape>& operands)
    : run_axes_(out), steps_(operands.size(), 1) {
  for (const Shape& shape : operands) {
    Shape& strides = strides_.emplace_back(out.size(), 0);
    int64_t stride = 1;
    for (size_t back = 1; back <= shape.size(); ++back) {
      const int64_t size = shape[shape.size() - back];
      if (size != 1) strides[out.size() - back] = stride;
      stride *= size;
    }
  }
  for (; !run_axes_.empty(); run_axes_.pop_back()) {
    if (run_axes_.back() == 1) continue;
    std::vector<int64_t> steps;
    steps.reserve(strides_.size());
    for (const Shape& strides : strides_)
      steps.push_back(strides[run_axes_.size() - 1] != 0 ? 1 : 0);
    if (run_length_ != 1 && steps != steps_) break;
    steps_ = steps;
    run_length_ *= run_axes_.back();
  }
  runs_ = NumElements(out) == 0 ? 0 : NumElements(run_axes_);
}

int64_t Broadcast::Start(size_t operand, int64_t run) const {
  int64_t start = 0;
  for (size_t axis = run_axes_.size(); axis-- > 0; run /= run_axes_[axis]) {
    start += run % run_axes_[axis] * strides_[operand][axis];
  }
  return start;
}

}  // namespace lodrt
