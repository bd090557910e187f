#pragma once

#include <string_view>

#include "framework/feeds/feed.h"

namespace lodrt {

// Adds the sample of one JSON object to `feeds`, which takes samples one at a time. It skips keys
// that no input reads. It builds no document and does not recurse, so any nesting is safe.
void ReadSample(std::string_view line, Feeds& feeds);

}  // namespace lodrt
