#pragma once

#include <span>
#include <vector>

#include "engine/row_program/instruction.h"

namespace lodrt {

// A sweep is a run of instructions on matrices of one size that can take their elements together,
// in one pass over memory, with what they hand each other in registers:
//   s = a * s + u * k; y = sum(s * q)
// reads and writes each element of s once. Its instructions have the same loops. The last two run
// over the lines of a matrix, and along a line.

// How an operand moves through those two loops.
enum class Motion {
  kMatrix,  // An element of its own for each.
  kLine,    // The same line for all lines.
  kScalar,  // One number for each line.
  kOther,
};

Motion MotionOf(const Instruction& nest, const Operand& operand);

// Whether two operands of one sweep are the same elements.
bool AreSame(const Instruction& nest, const Operand& a, const Operand& b);

// Whether a sweep could start with `nest`.
bool CanSweep(const Instruction& nest);

// The instructions from `first` to the end of its sweep.
std::span<const Instruction> RestOfSweep(std::span<const Instruction> steps, size_t first);

// A sum along a line of up to this many has one running total, so it needs one register in a sweep.
inline constexpr int64_t kMaxWidthOfOneTotal = 128;

// A sweep has at most this many matrices and lines in memory, each with a register for its address.
inline constexpr size_t kMaxSweepAddresses = 10;

}  // namespace lodrt
