#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/row_program/row_program.h"

namespace lodrt::cuda {

// A row program as a struct in CUDA C++, for RunRows of row_source.cuh.
//
// A team of `lanes` threads shares a row. Each instruction is cut into pieces of that many
// elements, and a piece is one variable, of which each lane holds one element in a register. With
// 64 lanes, h = sigmoid(g[64:128]) * tanh(c) on rows of 64 becomes:
//   const float in0 = p[0][row * 256 + 64 + lane];
//   const float in1 = p[1][row * 64 + 0 + lane];
//   const float v0 = k_sigmoid(in0, in0);
//   const float v1 = k_tanh(in1, in1);
//   const float v2 = k_mul(v0, v1);
//   if (writes) p[2][row * 64 + 0 + lane] = v2;
// A piece goes through shared memory only if some lane needs an element that another one made.
struct RowSource {
  std::string text;
  int64_t teams;          // In a block.
  int64_t shared_floats;  // For a block.
};

// Nothing if the program is too large for registers and shared memory, or works across the lines
// of a matrix.
std::optional<RowSource> WriteRowSource(const RowProgram& program, std::string_view name);

}  // namespace lodrt::cuda
