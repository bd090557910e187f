#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/row_program/instruction.h"

namespace lodrt {

// Each operand has a register: one of the vector registers, or one for its address.
inline constexpr size_t kMaxSweepOperands = 48;

// Machine code for the two innermost loops of a sweep. It gives the bits that the instructions
// would one by one.
struct SweepCode {
  // Takes the address of each of `operands`, and then of the partial sums for each of `line_sums`.
  // Those hold `lanes` floats for each line, to which it adds.
  using Function = void (*)(float* const* addresses);

  Function function;
  std::shared_ptr<const void> owner;
  int64_t lanes;
  std::vector<Operand> operands;
  std::vector<Operand> line_sums;  // Where their results belong.
};

// Null if there is none for this instruction set or these sizes, or if the process may not make
// memory executable. The instructions then run one by one.
std::unique_ptr<const SweepCode> CompileSweep(std::span<const Instruction> sweep,
                                              int64_t simd_target);

}  // namespace lodrt
