#pragma once

#include <cstdint>

#include "engine/row_program/instruction.h"

namespace lodrt {

struct OuterLoops;

// The two innermost loops of an Instruction with their code chosen, so that running them decides
// next to nothing. The code takes `lines` lines of `width` elements.
struct VectorInstruction {
  // Line i starts at places[place] + offset + i * stride. Its elements are `step` apart.
  struct Lines {
    int64_t place, offset, stride, step;
  };
  using Code = void (*)(const VectorInstruction&, float* const* places, int64_t lines);

  Code code;
  int64_t width;
  bool flat;  // Whether all the lines can be taken as one.
  Lines out, a, b, c;
  const OuterLoops* outer = nullptr;  // For code that runs further loops around other code.
};

// For the loops of `nest` as `lines` has them. In a product, `a` must not repeat along a line.
VectorInstruction::Code CodeFor(const Instruction& nest, const VectorInstruction& lines,
                                int64_t simd_target);

}  // namespace lodrt
