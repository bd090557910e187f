#pragma once

#include <functional>

#include "framework/ir/program.h"
#include "framework/runtime/device.h"
#include "platform/flags.h"

namespace lodrt {

// The optimizing passes, in the order that they run. Each registers itself from its own file.
enum class PassId {
  kKeepMasksAsNumbers,
  kRecomputeSaved,
  kSkipBroadcasts,
  kPlaceFp8,  // Before any pass joins operands that have different scales.
  kMergeProductSums,
  kSplitProducts,
  kMergeSplitProductSums,  // The first again, as splitting can leave new sums of products.
  kRegroupSums,
  kMergeSiblingProducts,
  kTabulateProducts,
  kPackProducts,
  kShareProductsById,
  kHoistAndSink,  // From here on they edit in place, and no Rewriter may follow.
  kFuseSequences,
  kFuseRows,
  kTape,
};

using Pass = std::function<void(Graph&, const Device&)>;

// Returns true, so that it can initialise a static.
bool RegisterPass(PassId id, Pass pass);

void RunPass(PassId id, Graph& graph, const Device& device);

// Expands the operators that stand for others, applies `rewrite` if there is one and, unless
// `settings` turn them off, runs the passes.
Graph RunPasses(const Graph& source, const Device& device, const Settings& settings,
                const std::function<void(Graph&)>& rewrite = nullptr);

}  // namespace lodrt
