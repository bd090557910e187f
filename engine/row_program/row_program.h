#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/row_program/instruction.h"
#include "framework/runtime/kernel.h"

namespace lodrt {

// A run of row-wise float32 operators, as vector instructions. They are applied to a few rows at
// a time, so what one writes is still in the first-level cache when the next reads it.
struct RowProgram final : FusedBody {
  std::optional<std::string> Fingerprint() const override;

  // Whether an input and an output of equal width may be the same memory.
  bool CanOverwrite(int input, int output) const;

  std::vector<Instruction> instructions;
  int num_inputs = 0;
  int64_t tile_rows = 1;
  int64_t scratch_floats = 0;
  int64_t row_cost = 0;
};

// Whether operators of this type have instructions, for some operands.
bool HasInstructions(const Op& op);

// Whether each element of its result comes from the same place in its broadcast inputs.
bool IsElementwise(const Op& op);

// Whether an operator that has instructions only copies elements, or gives them another shape.
bool OnlyMovesData(const Op& op);

// What keeps `op` out of a row program, and the mend, in words for the user. Empty if nothing does.
std::string WhyNotLowered(const Program& program, const Op& op);

inline bool CanLower(const Program& program, const Op& op) {
  return WhyNotLowered(program, op).empty();
}

// The program that computes `outputs` from `inputs` by `ops`, all of which have instructions.
RowProgram Lower(const Program& program, std::span<const Op* const> ops, const Vars& inputs,
                 const Vars& outputs, DeviceKind device);

// The program of a `row_program` operator.
inline const RowProgram& RowProgramOf(const Op& op) {
  return dynamic_cast<const RowProgram&>(*op.fused);
}

}  // namespace lodrt
