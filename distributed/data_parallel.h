#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// Whether the results on a shard are not simply part of those on the joined batch: they update,
// mix samples, or draw random numbers by a sample's place.
bool NeedsAllRanks(const Graph& graph);

// The graph that each rank runs on its shard, to compute what `graph` computes on the joined batch,
// which is the shards in the ranks' order. Throws, naming the operator, where that cannot be done.
Graph MakeDataParallel(const Graph& graph);

}  // namespace lodrt
