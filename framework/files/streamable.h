#pragma once

#include <optional>
#include <string>

#include "framework/files/program_proto.h"

namespace lodrt {

// For a model with states: why its chunks, run one after another, cannot give what the whole
// sequence does. The text names the output, the operator and the mend. `program` is pruned to
// `outputs`.
//
// It looks for an operator that reads across the edge of a chunk with no state to help it. Where a
// state does take part, it trusts that state to hold the right rows. So finding nothing is no
// proof.
std::optional<std::string> FindStreamingProblem(const Program& program,
                                                const NamedOutputs& outputs);

}  // namespace lodrt
