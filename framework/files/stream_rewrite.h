#pragma once

#include "framework/files/program_proto.h"

namespace lodrt {

// Rewrites a model of whole sequences into one that takes them in chunks, with the states that this
// needs and the optional input kStreamEndKey. Every input with a LoD is cut along its outermost
// level. Throws for an operator that cannot run in chunks, and names it with its line.
ParsedProgram RewriteAsStream(const Program& program, const NamedOutputs& outputs);

}  // namespace lodrt
