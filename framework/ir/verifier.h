#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// Throws unless the whole graph is well formed: each variable is assigned once, before its readers
// and where they can see it; each operator fits its schema and has the types that its rule infers;
// and blocks, stages and tapes agree with the operators that hold them. An Editor checks one edit
// at a time, and tests run this to find what those checks miss.
void Verify(const Graph& graph);

}  // namespace lodrt
