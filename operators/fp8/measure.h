#pragma once

#include <vector>

#include "framework/ir/program.h"

namespace lodrt {

struct MeasuredScale {
  const Op* scale;  // An fp8_scale.
  Var amax;         // In the root block: a rowless number.
};

// For each delayed scale that `results` need, adds the largest magnitude that a run casts with it:
// one number over all its casts, and over all the steps, turns and branches around them. It is 0 if
// none of them ran. Call it after autodiff, which makes the casts of the gradients, and while no
// block is open.
std::vector<MeasuredScale> MeasureFp8Casts(Program& program, const Vars& results);

}  // namespace lodrt
