#pragma once

#include <cstdint>

#include "operators/primitives/elementwise_table.h"

namespace lodrt {

// A row program has at most this many inputs and outputs, as a GPU gets their addresses in the
// arguments of its one launch.
inline constexpr int kMaxRowOperands = 96;

// A row of this many floats fills a vector of every CPU.
inline constexpr int64_t kWideRow = 16;

enum class Space { kInput, kOutput, kScratch };

// Row r of a tile starts at offset + r * stride floats into the tile.
struct Operand {
  Space space;
  int index;  // Of the input or the output.
  int64_t offset;
  int64_t stride;
  bool repeats;  // Whether one element stands for the whole width.
};

// A reduction reads `width` elements and writes one. The output never overlaps an input.
struct Instruction {
  Opcode opcode;
  int64_t width;
  bool flat;  // Whether the rows of a tile can be taken as one long row.
  Operand out;
  Operand a;
  Operand b;
  bool adds;  // Whether it is a * b + c, rounded twice. Only the CPU has that, on wide rows.
  Operand c;
};

}  // namespace lodrt
