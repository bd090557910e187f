#pragma once

#include "framework/runtime/kernel.h"
#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// The output of the pack_weights operator of `spec`, for weights that are never in memory as a
// whole. Beside that output it needs room for one panel.
LoDTensor PackStream(const KernelSpec& spec, const TensorStream& weights);

}  // namespace lodrt
