#pragma once

#include "framework/program_proto.h"

namespace lodrt {

// A model is stateless, and gives each sample the result that it would get alone. Throws, naming
// the operator, for an output that does not.
void CheckServable(const Program& program, const NamedOutputs& outputs);

}  // namespace lodrt
