#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// The first value of some state, on the host. Draws are keyed by the seed and the state's name,
// so they do not depend on what else the program has.
LoDTensor InitialValue(const StateSpec& spec, int64_t seed);

}  // namespace lodrt
