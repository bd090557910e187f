#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// A copy of `program` with only the operators, inputs and state that `results` need. Variables
// keep their names and symbols. Unless `training`, operators that act only in training, such as
// dropout, are left out.
Graph Prune(const Program& program, const Vars& results, bool training);

// Whether `results` need a gradient or an update.
bool NeedsTraining(const Program& program, const Vars& results);

}  // namespace lodrt
