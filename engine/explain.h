#pragma once

#include <string>

#include "engine/executor/plan.h"

namespace lodrt {

// A plan as its user reads it: what runs when, from which source lines, and why anything is on a
// slow path. docs/tuning.md describes the text.
std::string Explain(const Plan& plan);

}  // namespace lodrt
