#pragma once

#include "framework/files/program_proto.h"

namespace lodrt {

// A model is stateless, and gives each sample the result that it would get alone. Throws, naming
// the operator, for an output that does not.
void CheckServable(const Program& program, const NamedOutputs& outputs);

// Whether what any of `vars` holds for one sample depends on the other samples.
bool MixesSamples(const Program& program, const Vars& vars);

}  // namespace lodrt
