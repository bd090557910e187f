#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "framework/kernel.h"
#include "operators/primitives/elementwise_table.h"

namespace lodrt {

// A run of row-wise float32 operators, as vector instructions. They are applied to a few rows at
// a time, so what one writes is still in the first-level cache when the next reads it.
struct RowProgram {
#define LODRT_OPCODE(name, inputs, accepts, formula) k_##name,
  enum class Opcode { kCopy, kSum, kMax, LODRT_ELEMENTWISE_FUNCTIONS(LODRT_OPCODE) };
#undef LODRT_OPCODE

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
  };

  std::vector<Instruction> instructions;
  int64_t tile_rows = 1;
  int64_t scratch_floats = 0;
  int64_t row_cost = 0;
};

// Whether `op` has instructions.
bool CanLower(const Program& program, const Op& op);

// The program that computes `outputs` from `inputs` by `ops`, all of which have instructions.
RowProgram Lower(const Program& program, std::span<const Op* const> ops, const Vars& inputs,
                 const Vars& outputs);

// Runs a program on the rows from `begin` to `end`. A row's result does not depend on its tile.
using RowInterpreter = void (*)(const RowProgram&, const RowArgs&, int64_t begin, int64_t end);
RowInterpreter InterpreterFor(int64_t simd_target);

}  // namespace lodrt
