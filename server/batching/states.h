#pragma once

#include <memory>
#include <span>

#include "api/model.h"
#include "memory/capped_vector.h"

namespace lodrt::server {

// All the states of one stream, packed into one block. A run makes new ones, and never changes the
// old, so a chunk that fails has nothing to undo.
using States = std::shared_ptr<const CappedVector<int64_t>>;

// Copies those of one sample out of a batch's results.
States KeepStates(const Model& model, std::span<const Value> results, int64_t sample);

// Gives them to the sample that `feeds` is reading.
void FeedStates(const Model& model, const States& states, Feeds& feeds);

}  // namespace lodrt::server
