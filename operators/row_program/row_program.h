#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "framework/kernel.h"
#include "operators/row_program/instruction.h"

namespace lodrt {

// A run of row-wise float32 operators, as vector instructions. They are applied to a few rows at
// a time, so what one writes is still in the first-level cache when the next reads it.
struct RowProgram {
  std::vector<Instruction> instructions;
  int num_inputs = 0;
  int64_t tile_rows = 1;
  int64_t scratch_floats = 0;
  int64_t row_cost = 0;
};

// Whether `op` has instructions.
bool CanLower(const Program& program, const Op& op);

// The program that computes `outputs` from `inputs` by `ops`, all of which have instructions.
RowProgram Lower(const Program& program, std::span<const Op* const> ops, const Vars& inputs,
                 const Vars& outputs, DeviceKind device);

// The program of a `row_program` operator.
inline const RowProgram& RowProgramOf(const Op& op) {
  return *static_cast<const RowProgram*>(op.compiled.get());
}

}  // namespace lodrt
