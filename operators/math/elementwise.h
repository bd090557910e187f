#pragma once

#include "framework/runtime/kernel.h"
#include "operators/primitives/broadcast.h"
#include "operators/primitives/elementwise_table.h"

namespace lodrt {

// The row kernel that applies `opcode` to inputs 0 and `second`, which may be 0 too.
RowKernel MakeElementwise(Opcode opcode, DType dtype, const Broadcast& layout, size_t second);

}  // namespace lodrt
