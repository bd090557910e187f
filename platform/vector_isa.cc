#include "platform/vector_isa.h"

#include <hwy/targets.h>

namespace lodrt {

// Highway gives a better target a lower bit, and those of other architectures higher ones than
// x86's. So a later target, such as AVX3_ZEN4, counts as the one that it extends.
VectorIsa IsaOf(int64_t simd_target) {
  if (simd_target <= 0 || simd_target > HWY_AVX2) return VectorIsa::kBaseline;
  return simd_target <= HWY_AVX3 ? VectorIsa::kAvx512 : VectorIsa::kAvx2;
}

}  // namespace lodrt
