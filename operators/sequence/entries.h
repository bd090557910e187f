#pragma once

#include <span>
#include <vector>

#include "framework/runtime/kernel.h"

// Moves whole entries of a LoDTensor, with all that is nested in them. A loop needs this only for
// values that still have a LoD inside a step.
namespace lodrt {

// The given entries of `level`, as the samples of a new tensor.
LoDTensor TakeEntries(const RunContext& context, const LoDTensor& tensor, int level,
                      std::span<const int64_t> entries);

// The samples from `begin` to `end`, in the memory of `tensor`.
LoDTensor SliceSamples(const LoDTensor& tensor, int64_t begin, int64_t end);

// Some samples, and the entry of a larger tensor that each is to become.
struct Piece {
  LoDTensor samples;
  Indices entries;
};

// Puts every piece's samples in their places, under the levels `outer`. The pieces have the type
// `type`, and name each entry once.
LoDTensor Assemble(const RunContext& context, const VarType& type, const LoD& outer,
                   std::vector<Piece> pieces);

}  // namespace lodrt
