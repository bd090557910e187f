// The kernels of narrow products for 64-bit Arm.

#ifdef __aarch64__

#include <arm_neon.h>
#include <hwy/targets.h>
#include <sys/auxv.h>

#include "operators/products/narrow_units.h"

namespace lodrt {
namespace {

struct NeonInt8 : Int8Unit<4> {
  static constexpr int kRows = 5;
  static constexpr int kSums = 20;

  static int8x16_t Broadcast(const Code* codes) { return int8x16_t(vdupq_n_s32(WordAt(codes))); }

  // The sum of two products is at most 2 * 127 * 127, which fits 16 bits.
  static Sum Dot(Sum sums, int8x16_t terms, Ints weights) {
    const auto codes = int8x16_t(weights);
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(codes), vget_low_s8(terms)), vmull_high_s8(codes, terms));
    return Sum(vpadalq_s16(int32x4_t(sums), pairs));
  }
};

// In assembly, so that the compiler assumes the extension nowhere else.
struct DotProductInt8 : NeonInt8 {
  static constexpr int kRows = 6;
  static constexpr int kSums = 24;

  static Sum Dot(Sum sums, int8x16_t terms, Ints weights) {
#ifdef __ARM_FEATURE_DOTPROD
    sums = Sum(vdotq_s32(int32x4_t(sums), terms, int8x16_t(weights)));
#else
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums)
        : "w"(terms), "w"(weights));
#endif
    return sums;
  }
};

struct NeonBf16 : Bf16Unit<4, float> {
  static constexpr int kRows = 4;
  static constexpr int kSums = 16;

  static float32x2_t Broadcast(const Code* codes) { return vld1_f32(codes); }
  static Sum Dot(Sum sums, float32x2_t terms, Ints weights) {
    const float32x4_t later =
        vfmaq_lane_f32(float32x4_t(sums), float32x4_t(weights & ~0xFFFF), terms, 1);
    return Sum(vfmaq_lane_f32(later, float32x4_t(vshlq_n_u32(uint32x4_t(weights), 16)), terms, 0));
  }
};

#include "operators/products/narrow_tiles-inl.h"

}  // namespace

std::vector<NarrowKernel> NativeNarrowKernels() {
  using enum Precision;
  std::vector<NarrowKernel> kernels;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
    kernels.push_back({kInt8, "Arm's dot products", HWY_NEON, true, Multiply<DotProductInt8>});
  kernels.push_back({kInt8, "NEON", HWY_NEON, false, Multiply<NeonInt8>});
  kernels.push_back({kBf16, "NEON", HWY_NEON, false, Multiply<NeonBf16>});
  return kernels;
}

}  // namespace lodrt

#endif
