#pragma once

#include <vector>

#include "framework/shape.h"

namespace lodrt {

// Cuts an output row into the longest runs in which each operand either advances element by
// element or stays on one element.
//   (3, 4) from (3, 1) and (4,)  ->  3 runs of 4; the first operand stays, the second advances
class Broadcast {
 public:
  Broadcast(const Shape& out, const std::vector<Shape>& operands);

  int64_t runs() const { return runs_; }
  int64_t run_length() const { return run_length_; }

  // Where a run starts in the operand's row, and 1 or 0 for whether it advances.
  int64_t Start(size_t operand, int64_t run) const;
  int64_t Step(size_t operand) const { return steps_[operand]; }

 private:
  Shape run_axes_;
  int64_t runs_ = 1;
  int64_t run_length_ = 1;
  std::vector<int64_t> steps_;
  std::vector<Shape> strides_;
};

}  // namespace lodrt
