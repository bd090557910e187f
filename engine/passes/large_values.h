#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// The values of a step that are about as large as its matrix state, or as an outer product in it.
// They are many times the size of what they are made from, so making one again is cheaper than
// writing it out and reading it back.
class LargeValues {
 public:
  LargeValues(const Program& program, const Loop& loop);

  bool Has(Var var) const;
  bool HasAny(const Vars& vars) const;

  // Of the largest of those. Empty if there is none, and then no value is large.
  const Shape& shape() const { return shape_; }

 private:
  const Program& program_;
  Shape shape_;
};

}  // namespace lodrt
