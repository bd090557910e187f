#pragma once

#include "framework/runtime/kernel.h"
#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// Whether `op` packs one matrix, in any precision, and can take it as a stream.
bool PacksStream(const Op& op);

// The output of such an operator, for weights that are never in memory as a
// whole. Beside that output it needs room for one panel.
LoDTensor PackStream(const KernelSpec& spec, const TensorStream& weights);

}  // namespace lodrt
