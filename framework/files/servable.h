#pragma once

#include <optional>
#include <string>

#include "framework/files/program_proto.h"

namespace lodrt {

// Each is a sentence without its full stop.
struct ServingProblem {
  std::string reason;
  std::string advice;  // For the author of the program.
};

// A model is stateless, and gives each sample the result that it would get alone. This finds the
// first output that does not, and names the operator.
std::optional<ServingProblem> FindServingProblem(const Program& program,
                                                 const NamedOutputs& outputs);

// Throws for such a problem, or if there is no output.
void CheckServable(const Program& program, const NamedOutputs& outputs);

// Whether what any of `vars` holds for one sample depends on the other samples.
bool MixesSamples(const Program& program, const Vars& vars);

}  // namespace lodrt
