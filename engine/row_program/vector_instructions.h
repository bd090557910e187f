#pragma once

#include <cstdint>

#include "engine/row_program/instruction.h"

namespace lodrt {

// An Instruction with its code chosen, so that running it decides next to nothing.
struct VectorInstruction {
  // Row r of a tile starts at places[place] + offset + r * stride.
  struct Rows {
    int64_t place, offset, stride;
    bool repeats;
  };
  using Code = void (*)(const VectorInstruction&, float* const* places, int64_t rows);

  Code code;
  int64_t width;
  bool flat;
  Rows out, a, b, c;
};

VectorInstruction::Code CodeFor(const Instruction& instruction, int64_t simd_target);

}  // namespace lodrt
