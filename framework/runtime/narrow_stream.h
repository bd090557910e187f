#pragma once

#include <memory>
#include <vector>

#include "framework/ir/narrow_weights.h"
#include "framework/runtime/tensor_stream.h"

namespace lodrt {

// A float32 tensor, rounded to int8 or bf16. Its codes come in the order of its elements.
struct NarrowStream {
  Precision precision;
  Shape shape;
  int64_t axis;

  // For each index along `axis`. In bf16 they are 1. Where a value is not finite, they are NaN.
  std::shared_ptr<const std::vector<float>> scales;
  ByteStream codes;
};

// It reads `tensor` now, for the scales, and again whenever the codes are read.
NarrowStream Narrow(const TensorStream& tensor, Precision precision, int64_t axis);

// Each code times its scale. Narrowing that along the same axis gives the same codes and scales.
TensorStream Widen(const NarrowStream& tensor);

// Narrows the weights that `narrow` names. One that has no finite rounding, such as a mask with
// infinities, stays float32, and is taken out of `narrow`.
std::map<std::string, NarrowStream> NarrowAll(const TensorStreams& weights, NarrowWeights& narrow);

}  // namespace lodrt
