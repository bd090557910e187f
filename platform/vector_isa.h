#pragma once

#include <cstdint>

namespace lodrt {

// The instructions that the compiler's own vectorizer may use for a portable kernel. The baseline
// is what every CPU of the architecture has: SSE2 or NEON.
enum class VectorIsa { kBaseline, kAvx2, kAvx512 };

// The widest that the SimdTarget with this id allows, so that the flag `simd` governs all kernels.
VectorIsa IsaOf(int64_t simd_target);

}  // namespace lodrt
