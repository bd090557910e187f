#pragma once

#include "memory/pool.h"

namespace lodrt::cuda {

// Lets the caller keep `bytes` of pinned memory as it would any other. The driver maps pinned
// memory as shared, so a forked child and its parent would see each other's writes. The child gets
// a copy.
Buffer PrivateToProcess(Buffer pinned, int64_t bytes);

}  // namespace lodrt::cuda
