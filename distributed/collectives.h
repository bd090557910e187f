#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "distributed/transport.h"
#include "framework/runtime/kernel.h"

namespace lodrt {

// "plus", "minimum" and "maximum".
std::string_view ReductionName(Reduction reduction);
Reduction ParseReduction(std::string_view name);

// Folds each element of some rowless tensors, of one dtype of numbers, over all ranks. They travel
// as one bucket, which the results share. NaN beats a number.
std::vector<LoDTensor> AllReduce(const RunContext& context, std::span<const LoDTensor> parts,
                                 Reduction reduction);

}  // namespace lodrt
