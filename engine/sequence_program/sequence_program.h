#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// What a `sequence_program` operator does for each innermost sequence of its first input. It takes
// one at a time, so that its temporaries stay in the first-level cache. The sequence's rows are the
// batch of `graph`. So an expanded row is a rowless operand, which costs nothing, and a pool is a
// `fold_rows`.
struct SequenceProgram {
  Graph graph;                  // Its results are the operator's outputs.
  Vars arguments;               // For each of the operator's inputs.
  std::vector<Origin> sources;  // The type and the line of each operator that it holds.
};

inline const SequenceProgram& SequenceProgramOf(const Op& op) {
  return *static_cast<const SequenceProgram*>(op.compiled.get());
}

}  // namespace lodrt
