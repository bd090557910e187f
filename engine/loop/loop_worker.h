#pragma once

#include <map>
#include <vector>

#include "engine/loop/loop_plan.h"
#include "engine/loop/schedule.h"
#include "operators/sequence/entries.h"

namespace lodrt {

// What one thread has to add to the outputs of a loop.
struct LoopPartial {
  std::vector<std::vector<Piece>> stacked;  // For each output that has a LoD inside the step.
  std::vector<std::vector<Piece>> sums;     // Likewise.
  std::map<Var, LoDTensor> totals;          // The rowless sums, by their inner variable.
};

// Runs the steps of some sequences on one thread. `outer` holds the loop's inputs, and those of
// its outputs that are plain rows; the worker writes the rows of its own sequences into them. So
// workers share nothing that changes, and never wait for each other. `rows_before` counts the steps
// of the sequences that rank before these.
LoopPartial RunSequences(const LoopPlan& plan, const RunContext& context, const Frame& outer,
                         RankRange sequences, int64_t rows_before);

}  // namespace lodrt
