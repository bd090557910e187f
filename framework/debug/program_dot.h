#pragma once

#include <string>

#include "framework/ir/program.h"

namespace lodrt {

// The program in Graphviz's DOT language: a box for each operator, and a frame around each block.
std::string ToDot(const Program& program);

}  // namespace lodrt
