#pragma once

#include <string>
#include <vector>

#include "api/model.h"

namespace lodrt {

// One JSON line for each sample of a batch. A rank table belongs to the whole batch, and goes on
// its first line alone. A rowless value goes on every line.
std::string FormatResults(const std::vector<OutputSpec>& outputs, const std::vector<Value>& values,
                          int64_t samples);

}  // namespace lodrt
