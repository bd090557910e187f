#pragma once

#include "framework/runtime/kernel.h"
#include "framework/runtime/tensor_stream.h"
#include "operators/products/narrow_product.h"

namespace lodrt {

// Whether `op` packs the weights of a product or a convolution that is worth narrowing.
bool CouldNarrow(const Program& program, const Op& op);

// The precision is a property of packed weights: whatever reads `packed` runs in it.
Precision PrecisionOfPacked(const Program& program, Var packed);

// The kernel for products with those weights, in float32 or not.
decltype(ProductKernels::multiply) ProductKernelFor(const KernelSpec& spec, Var packed);

// The output of the pack_narrow_weights or pack_narrow_table operator of `spec`. It reads `weights`
// twice, in pieces, so they are never in memory as a whole.
LoDTensor PackNarrowStream(const KernelSpec& spec, const TensorStream& weights);

}  // namespace lodrt
