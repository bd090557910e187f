#pragma once

#include <array>
#include <span>

#include "engine/row_program/instruction.h"

// What one can ask of an instruction's loops, and do to them.
namespace lodrt {

template <typename MaybeConstInstruction>
auto InputsOf(MaybeConstInstruction& nest) {
  return std::array{&nest.a, &nest.b, &nest.c};
}

template <typename MaybeConstInstruction>
auto OperandsOf(MaybeConstInstruction& nest) {
  return std::array{&nest.out, &nest.a, &nest.b, &nest.c};
}

inline bool Reduces(const Instruction& nest) { return nest.reduced_axis != Instruction::kNoAxis; }
inline std::span<const int64_t> SizesOf(const Instruction& nest) {
  return std::span(nest.sizes).first(nest.rank);
}
inline int64_t Volume(const Instruction& nest) { return NumElements(SizesOf(nest)); }

// A line is one pass of the innermost loop.
inline int64_t LineWidth(const Instruction& nest) { return nest.sizes[nest.rank - 1]; }
inline int64_t LineStep(const Instruction& nest, const Operand& operand) {
  return operand.strides[nest.rank - 1];
}

// The floats from an operand's first element to past its last.
int64_t Extent(const Instruction& nest, const Operand& operand);

// Whether the loops take neighbouring elements of it, in order.
bool IsDense(const Instruction& nest, const Operand& operand);

// Whether `input` may lie where the output does: each element is read only to make its own
// replacement, and by no overlapping vector.
bool CanRunInPlace(const Instruction& nest, const Operand& input);

// The same work in the fewest loops, of which there is at least one. A reduced axis ends up last if
// the terms of a result are neighbours, and otherwise last but one.
Instruction Coalesced(const Instruction& nest);

// The part of a nest at one position on its outermost axis. It must have another.
Instruction InnerNest(const Instruction& nest, int64_t position);

}  // namespace lodrt
