#pragma once

#include "framework/ir/op_registry.h"

namespace lodrt {

// A packed convolution, and the row program that alone reads its result. The program runs on each
// block of rows as soon as that is done, so the result never leaves the cache.
struct ConvProgram final : FusedBody {
  Attrs attrs;        // The convolution's.
  Shape shape;        // Of its result's rows.
  size_t num_inputs;  // The convolution's come first. The others are rowless, for the program.

  Op epilogue;   // The row program.
  size_t place;  // Of the convolution's result among its inputs.
};

bool IsPackedConvolution(const Op& op);

}  // namespace lodrt
