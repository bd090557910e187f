#pragma once

#include <string>
#include <string_view>

#include "api/model.h"

namespace lodrt {

// A line of results for each line of `text` that is not blank. If there are several, an error in
// reading one starts with its number.
std::string RunJsonLines(const Model& model, std::string_view text);

}  // namespace lodrt
