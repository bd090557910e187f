#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// What a `sequence_program` operator does for each innermost sequence of its first input. It takes
// one at a time, so that its temporaries stay in the first-level cache. The sequence's rows are the
// batch of `graph`. So an expanded row is a rowless operand, which costs nothing, and a pool is a
// `fold_rows`.
struct SequenceProgram final : FusedBody {
  Graph* inner_graph() override { return &graph; }

  Graph graph;     // Its results are the operator's outputs.
  Vars arguments;  // For each of the operator's inputs. kNoVar if only its LoD matters.
};

inline const SequenceProgram& SequenceProgramOf(const Op& op) {
  return dynamic_cast<const SequenceProgram&>(*op.fused);
}

}  // namespace lodrt
