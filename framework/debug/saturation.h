#pragma once

#include <map>
#include <span>
#include <string>

#include "framework/ir/program.h"
#include "framework/runtime/device.h"
#include "framework/tensor/value.h"

namespace lodrt {

// What check_nan_inf learns of a run's FP8 casts, whose saturation hides an overflow from its other
// checks. A delayed scale always trails a growing tensor, so this is a warning and not an error.
class Saturations {
 public:
  // Looks at the inputs of an operator that has run.
  void Note(const Device& device, const Program& program, const Op& op, std::span<const Value> in);

  // Logs the worst value for each scale that was too large.
  void Report() const;

 private:
  struct Worst {
    float magnitude = 0;
    std::string message;
  };

  std::map<Var, Worst> by_scale_;
};

}  // namespace lodrt
