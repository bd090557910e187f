#pragma once

#include "engine/row_program/instruction.h"
#include "operators/primitives/elementwise_kernels.h"
#include "operators/primitives/reduce_ops.h"

namespace lodrt::kernels {

// A whole row program in one launch, with a team for each row. Temporaries stay in the team's
// scratch. It is compiled once for all programs, so no batch or cell ever waits for a compiler.
struct InterpretRow {
  static constexpr bool kTeam = true;

  const Instruction* instructions;
  int count;
  int num_inputs;
  float* operands[kMaxRowOperands];  // The inputs, then the outputs.

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t row, const Team& team) const {
    const auto address = [&](const Operand& operand) {
      if (operand.space == Space::kScratch)
        return reinterpret_cast<float*>(team.scratch) + operand.offset;
      const int index = operand.index + (operand.space == Space::kOutput ? num_inputs : 0);
      return operands[index] + row * operand.stride + operand.offset;
    };
    for (int i = 0; i < count; ++i) {
      const Instruction next = instructions[i];
      float* out = address(next.out);
      const float* a = address(next.a);
      if (next.opcode == Opcode::kSum || next.opcode == Opcode::kMax) {
        const auto term = [&](int64_t column) { return a[column]; };
        float result = 0;
        if (next.opcode == Opcode::kSum) {
          tile::Reduce(result, term, next.width, reduce::plus(), team);
        } else {
          tile::Reduce(result, term, next.width, reduce::maximum(), team);
        }
        if (team.leads()) *out = result;
      } else {
        MapRun(out, next.opcode, a, next.a.repeats, address(next.b), next.b.repeats, next.width,
               team);
      }
      team.Sync();  // Slices and broadcasts let a lane read what another wrote.
    }
  }
};
LODRT_KERNEL(InterpretRow);

}  // namespace lodrt::kernels
