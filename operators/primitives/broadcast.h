#pragma once

#include "framework/tensor/shape.h"
#include "operators/primitives/portable.h"

namespace lodrt {

// Cuts an output row into the longest runs in which each of two operands either advances element
// by element or repeats one element.
//   (3, 4) from (3, 1) and (4,)  ->  3 runs of 4; the first operand repeats, the second advances
class Broadcast {
 public:
  Broadcast(const Shape& out, const Shape& a, const Shape& b);

  // One run, in which both advance.
  explicit Broadcast(int64_t length) : run_length_(length) {}

  LODRT_PORTABLE int64_t runs() const { return runs_; }
  LODRT_PORTABLE int64_t run_length() const { return run_length_; }
  LODRT_PORTABLE bool Repeats(int operand) const { return repeats_[operand]; }

  // Where a run starts in the operand's row.
  LODRT_PORTABLE int64_t Start(int operand, int64_t run) const {
    int64_t start = 0;
    for (int axis = run_axes_; axis-- > 0; run /= sizes_[axis])
      start += run % sizes_[axis] * strides_[operand][axis];
    return start;
  }

 private:
  int64_t runs_ = 1;
  int64_t run_length_ = 1;
  int run_axes_ = 0;
  bool repeats_[2] = {};
  int64_t sizes_[kMaxRank] = {};
  int64_t strides_[2][kMaxRank] = {};
};

}  // namespace lodrt
