#include "engine/row_program/nest.h"

#include <algorithm>
#include <utility>

namespace lodrt {
namespace {

// Moves an axis to a later place.
void MoveInwards(Instruction& nest, int axis, int place) {
  const auto move = [&](int64_t* list) {
    std::rotate(list + axis, list + axis + 1, list + place + 1);
  };
  move(nest.sizes);
  for (Operand* operand : OperandsOf(nest)) move(operand->strides);
  if (nest.reduced_axis == axis) {
    nest.reduced_axis = place;
  } else if (nest.reduced_axis > axis && nest.reduced_axis <= place) {
    --nest.reduced_axis;
  }
}

void RemoveAxis(Instruction& nest, int axis) {
  MoveInwards(nest, axis, --nest.rank);
  if (nest.reduced_axis == nest.rank) nest.reduced_axis = Instruction::kNoAxis;
  nest.sizes[nest.rank] = 0;
  for (Operand* operand : OperandsOf(nest)) operand->strides[nest.rank] = 0;
}

// Whether one loop could take the elements of `axis` and of the next.
bool JoinsNext(const Instruction& nest, int axis) {
  return std::ranges::all_of(OperandsOf(nest), [&](const Operand* operand) {
    return operand->strides[axis] == operand->strides[axis + 1] * nest.sizes[axis + 1];
  });
}

bool ReadsNeighbours(const Instruction& nest, int axis) {
  return nest.a.strides[axis] <= 1 && nest.b.strides[axis] <= 1;
}

}  // namespace

int64_t Extent(const Instruction& nest, const Operand& operand) {
  int64_t extent = 1;
  for (int axis = 0; axis < nest.rank; ++axis)
    extent += (nest.sizes[axis] - 1) * operand.strides[axis];
  return extent;
}

bool IsDense(const Instruction& nest, const Operand& operand) {
  int64_t stride = 1;
  for (int axis = nest.rank; axis-- > 0; stride *= nest.sizes[axis]) {
    if (nest.sizes[axis] > 1 && operand.strides[axis] != stride) return false;
  }
  return true;
}

bool CanRunInPlace(const Instruction& nest, const Operand& input) {
  return !Reduces(nest) && LineWidth(nest) % kWideRow == 0 && input.offset == nest.out.offset &&
         std::ranges::equal(input.strides, nest.out.strides);
}

Instruction Coalesced(const Instruction& loose) {
  Instruction nest = loose;
  for (int axis = nest.rank; axis-- > 0;) {
    if (nest.sizes[axis] == 1) RemoveAxis(nest, axis);
  }
  if (Reduces(loose) && !Reduces(nest))
    nest.opcode = std::exchange(nest.multiplies, false) ? Opcode::k_mul : Opcode::kCopy;
  if (nest.rank == 0) {
    nest.sizes[nest.rank++] = 1;
    for (Operand* operand : OperandsOf(nest)) operand->strides[0] = 1;
  }
  if (Reduces(nest)) MoveInwards(nest, nest.reduced_axis, nest.rank - 1);
  for (int axis = nest.rank - 1; axis-- > 0;) {
    // The output's strides keep a reduced axis from joining any other.
    if (!JoinsNext(nest, axis)) continue;
    nest.sizes[axis + 1] *= nest.sizes[axis];
    RemoveAxis(nest, axis);
  }
  if (Reduces(nest) && !ReadsNeighbours(nest, nest.rank - 1))
    MoveInwards(nest, nest.rank - 2, nest.rank - 1);
  return nest;
}

Instruction InnerNest(const Instruction& nest, int64_t position) {
  Instruction inner = nest;
  for (Operand* operand : OperandsOf(inner)) operand->offset += position * operand->strides[0];
  RemoveAxis(inner, 0);
  return inner;
}

}  // namespace lodrt
