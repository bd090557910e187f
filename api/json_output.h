#pragma once

#include <string>
#include <vector>

#include "api/model.h"

namespace lodrt {

// One JSON line for each sample of a batch. A rank table belongs to the whole batch, and goes on
// its first line alone. A rowless value goes on every line.
std::string FormatResults(const std::vector<OutputSpec>& outputs, const std::vector<Value>& values,
                          int64_t samples);

// All the elements of an output's tensor, as one flat JSON list.
std::string FormatElements(const OutputSpec& output, const LoDTensor& tensor);

// For an output that has symbols. Throws if the id is not one of theirs.
const std::string& SymbolOf(const OutputSpec& output, int64_t id);

}  // namespace lodrt
