// The kernels of narrow products for x86. The dot products are in assembly because GCC 12 copies
// the sums around each intrinsic, which halves the speed.

#ifdef __x86_64__

#include <cpuid.h>
#include <hwy/base.h>
#include <hwy/targets.h>
#include <immintrin.h>

#include "operators/products/narrow_units.h"

namespace lodrt {
namespace {

HWY_PUSH_ATTRIBUTES("avx2,fma")
namespace avx2 {

// vpmaddubsw multiplies unsigned bytes by signed ones, and saturates the sum of each pair at 16
// bits. With the signs of x moved to the weights, that sum is at most 2 * 127 * 128, which fits.
//
// Negating a weight would take a multiplier's turn, so its bits are flipped instead. That gives
// -w - 1, and so each negative term's product is short by its magnitude, whatever the weight. The
// row's sums start from the total of those magnitudes.
struct Int8 : Int8Unit<8> {
  static constexpr int kRows = 3;
  static constexpr int kSums = 12;
  using Code = int16_t;
  struct Terms {
    __m256i magnitudes, signs;
  };

  static Code Encode(float scaled) { return ToInt8(scaled); }

  // Four codes become four bytes of magnitudes, and then four of signs, which are 0 or all ones.
  static int32_t Arrange(Code* codes, int64_t count) {
    const __m128i zero = _mm_setzero_si128();
    __m128i total = zero;
    for (int64_t i = 0; i < count; i += 4) {
      const __m128i terms = _mm_packs_epi16(_mm_loadu_si64(codes + i), zero);
      const __m128i magnitudes = _mm_abs_epi8(terms);
      const __m128i signs = _mm_cmpgt_epi8(zero, terms);
      _mm_storeu_si64(codes + i, _mm_unpacklo_epi32(magnitudes, signs));
      total += _mm_sad_epu8(magnitudes & signs, zero);
    }
    return _mm_cvtsi128_si32(total);
  }

  static Terms Broadcast(const Code* codes) {
    return {_mm256_set1_epi32(WordAt(codes)), _mm256_set1_epi32(WordAt(codes + 2))};
  }
  static Sum Dot(Sum sums, const Terms& terms, Ints weights) {
    const __m256i pairs = _mm256_maddubs_epi16(terms.magnitudes, __m256i(weights) ^ terms.signs);
    asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
    return sums;
  }
};

struct Bf16 : Bf16Unit<8, float> {
  static constexpr int kRows = 4;
  static constexpr int kSums = 8;

  static const Code* Broadcast(const Code* codes) { return codes; }
  static Sum Dot(Sum sums, const Code* terms, Ints weights) {
    sums = _mm256_fmadd_ps(Floats(weights & ~0xFFFF), _mm256_set1_ps(terms[1]), sums);
    return _mm256_fmadd_ps(Floats(_mm256_slli_epi32(__m256i(weights), 16)),
                           _mm256_set1_ps(terms[0]), sums);
  }
};

struct Vnni : Int8Unit<8, 128> {
  static constexpr int kRows = 6;
  static constexpr int kSums = 12;

  static Ints Broadcast(const Code* codes) { return Ints{} + WordAt(codes); }
  static Sum Dot(Sum sums, Ints terms, Ints weights) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(terms), "x"(weights));
    return sums;
  }
};

#include "operators/products/narrow_tiles-inl.h"

}  // namespace avx2
HWY_POP_ATTRIBUTES

HWY_PUSH_ATTRIBUTES("avx2,fma,avx512f,avx512vl,avx512dq,avx512bw")
namespace avx512 {

struct Vnni : Int8Unit<16, 128> {
  static constexpr int kRows = 6;
  static constexpr int kSums = 24;

  static Ints Broadcast(const Code* codes) { return Ints{} + WordAt(codes); }
  static Sum Dot(Sum sums, Ints terms, Ints weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(terms), "v"(weights));
    return sums;
  }
};

struct Bf16Dots : Bf16Unit<16, uint16_t> {
  static constexpr int kRows = 6;
  static constexpr int kSums = 24;

  static Ints Broadcast(const Code* codes) { return Ints{} + WordAt(codes); }
  static Sum Dot(Sum sums, Ints terms, Ints weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(terms), "v"(weights));
    return sums;
  }
};

#include "operators/products/narrow_tiles-inl.h"

}  // namespace avx512
HWY_POP_ATTRIBUTES

struct Extensions {
  bool avx512_vnni, avx_vnni, avx512_bf16;
};

Extensions FindExtensions() {
  struct {
    unsigned a = 0, b = 0, c = 0, d = 0;
  } first, second;
  __get_cpuid_count(7, 0, &first.a, &first.b, &first.c, &first.d);
  if (first.a >= 1) __get_cpuid_count(7, 1, &second.a, &second.b, &second.c, &second.d);
  return {(first.c & bit_AVX512VNNI) != 0, (second.a & bit_AVXVNNI) != 0,
          (second.a & bit_AVX512BF16) != 0};
}

}  // namespace

std::vector<NarrowKernel> NativeNarrowKernels() {
  using enum Precision;
  const Extensions has = FindExtensions();
  std::vector<NarrowKernel> kernels;
  // Highway also checks that the operating system saves the registers.
  const auto add = [&](bool present, const NarrowKernel& kernel) {
    if (present && (hwy::SupportedTargets() & kernel.simd_target) != 0) kernels.push_back(kernel);
  };
  add(has.avx512_vnni, {kInt8, "AVX-512 VNNI", HWY_AVX3, true, avx512::Multiply<avx512::Vnni>});
  add(has.avx_vnni, {kInt8, "AVX-VNNI", HWY_AVX2, true, avx2::Multiply<avx2::Vnni>});
  add(true, {kInt8, "AVX2", HWY_AVX2, true, avx2::Multiply<avx2::Int8>});
  add(has.avx512_bf16, {kBf16, "AVX-512 BF16", HWY_AVX3, true, avx512::Multiply<avx512::Bf16Dots>});
  add(true, {kBf16, "AVX2", HWY_AVX2, false, avx2::Multiply<avx2::Bf16>});
  return kernels;
}

}  // namespace lodrt

#endif
