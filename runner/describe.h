#pragma once

#include <string>

#include "api/lodrt.hpp"

namespace lodrt {

// The inputs and the outputs in words, and then a sample line that it has run.
std::string DescribeModel(const Model& model);

}  // namespace lodrt
