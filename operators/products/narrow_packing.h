#pragma once

#include "framework/runtime/narrow_stream.h"

namespace lodrt {

// Lays a matrix out as narrow_product.h describes. Its columns lie along the axis of its scales,
// which is the first or the last, and all other axes make up its k terms. With several `groups`,
// each takes an equal part of the columns, and starts a panel of its own.
void PackNarrow(float* packed, const NarrowStream& matrix, int64_t groups = 1);

}  // namespace lodrt
