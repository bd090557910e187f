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
      return operands[index] + row * operand.row_stride + operand.offset;
    };
    for (int i = 0; i < count; ++i) {
      const Instruction& next = instructions[i];
      const Places places{address(next.out), address(next.a), address(next.b)};
      if (next.opcode == Opcode::kSum) {
        Reduce(next, places, reduce::plus(), team);
      } else if (next.opcode == Opcode::kMax) {
        Reduce(next, places, reduce::maximum(), team);
      } else {
        Map(next, places, team);
      }
      team.Sync();  // Slices and broadcasts let a lane read what another wrote.
    }
  }

  struct Places {
    float* out;
    const float* a;
    const float* b;
  };

  LODRT_PORTABLE static int64_t CountResults(const Instruction& next) {
    int64_t results = 1;
    for (int axis = 0; axis < next.rank; ++axis)
      results *= axis == next.reduced_axis ? 1 : next.sizes[axis];
    return results;
  }

  // Where a result goes, and where its operands or first terms are.
  LODRT_PORTABLE static Places At(const Instruction& next, Places places, int64_t result) {
    for (int axis = next.rank; axis-- > 0;) {
      if (axis == next.reduced_axis) continue;
      const int64_t position = axis == 0 ? result : result % next.sizes[axis];
      result = axis == 0 ? 0 : result / next.sizes[axis];
      places.out += position * next.out.strides[axis];
      places.a += position * next.a.strides[axis];
      places.b += position * next.b.strides[axis];
    }
    return places;
  }

  template <typename Team>
  LODRT_PORTABLE static void Map(const Instruction& next, Places places, const Team& team) {
    team.ForEach(CountResults(next), [&](int64_t result) {
      const Places at = At(next, places, result);
      tile::Tile<float, 1> a;
      tile::Tile<float, 1> b;
      tile::Init(a, *at.a);
      tile::Init(b, *at.b);
      ApplyOpcode(a, next.opcode, a, b);
      tile::Write(at.out, a, 1);
    });
  }

  // The team shares the terms of a few long results. Otherwise each lane takes whole ones.
  template <typename Op, typename Team>
  LODRT_PORTABLE static void Reduce(const Instruction& next, Places places, Op op,
                                    const Team& team) {
    constexpr int64_t kTermsForEachResult = 16;
    const int64_t results = CountResults(next);
    const int64_t size = next.sizes[next.reduced_axis];
    const int64_t a_step = next.a.strides[next.reduced_axis];
    const int64_t b_step = next.b.strides[next.reduced_axis];
    const bool multiplies = next.multiplies;
    const auto term = [&](const Places& at, int64_t i) {
      return multiplies ? at.a[i * a_step] * at.b[i * b_step] : at.a[i * a_step];
    };
    if (size < kTermsForEachResult * results) {
      return team.ForEach(results, [&](int64_t result) {
        const Places at = At(next, places, result);
        float total = Op::template Identity<float>();
        for (int64_t i = 0; i < size; ++i) total = op(total, term(at, i));
        *at.out = total;
      });
    }
    for (int64_t result = 0; result < results; ++result) {
      const Places at = At(next, places, result);
      float total = 0;
      tile::Reduce(
          total, [&](int64_t i) { return term(at, i); }, size, op, team);
      if (team.leads()) *at.out = total;
      team.Sync();
    }
  }
};
LODRT_KERNEL(InterpretRow);

}  // namespace lodrt::kernels
