#pragma once

#include <string>
#include <string_view>

#include "api/model.h"

namespace lodrt {

struct FedSamples {
  std::vector<LoDTensor> feeds;  // One for each input.
  int64_t count = 0;
};

// A sample for each line of `text` that is not blank. If there are several, an error in reading one
// starts with its number.
FedSamples ReadJsonLines(const Model& model, std::string_view text);

// A line of results for each of those samples.
std::string RunJsonLines(const Model& model, std::string_view text);

}  // namespace lodrt
