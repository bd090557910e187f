#pragma once

#include <string>
#include <string_view>

#include "api/model.h"

namespace lodrt {

// Adds a sample for each line of `text` that is not blank. If there are several, an error in
// reading one starts with its number.
void ReadJsonLines(std::string_view text, Feeds& feeds);

// A line of results for each of those samples.
std::string RunJsonLines(const Model& model, std::string_view text);

}  // namespace lodrt
