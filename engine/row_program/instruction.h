#pragma once

#include <cstdint>

#include "framework/tensor/shape.h"
#include "operators/primitives/elementwise_table.h"

namespace lodrt {

// A row program has at most this many inputs and outputs, as a GPU gets their addresses in the
// arguments of its one launch.
inline constexpr int kMaxRowOperands = 96;

// This many floats fill a vector of every CPU.
inline constexpr int64_t kWideRow = 16;

// A product of matrices has one axis more than its operands.
inline constexpr int kMaxNestAxes = kMaxRank + 1;

enum class Space { kInput, kOutput, kScratch };

// In row r of a tile, the element at (i, j, ...) lies this many floats into the tile:
//   offset + r * row_stride + i * strides[0] + j * strides[1] + ...
struct Operand {
  Space space;
  int index;  // Of the input or the output.
  int64_t offset;
  int64_t row_stride;
  int64_t strides[kMaxNestAxes];  // 0 along an axis on which it repeats.
};

// A nest of loops over the axes of one row. A matrix of 3 by 4 times a vector, for example, is a
// sum that multiplies, with the sizes (3, 4), the strides (4, 1) and (0, 1), and (1, 0) for `out`.
//
// The output does not overlap an input, unless they have the very same elements.
struct Instruction {
  static constexpr int kNoAxis = -1;

  Opcode opcode;
  int rank;
  int64_t sizes[kMaxNestAxes];
  int reduced_axis;  // Along which kSum and kMax fold.
  bool multiplies;   // Whether the terms of a sum are a * b.
  bool adds;         // Whether a product is a * b + c, rounded twice. Only the CPU has that.

  // An operand that the instruction does not need repeats the one before it.
  Operand out, a, b, c;
};

}  // namespace lodrt
