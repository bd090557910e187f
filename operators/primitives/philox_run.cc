// Compilers do not find the widening multiply in Philox, so its vector form is written out.

#include "operators/primitives/philox_run.h"

#include <algorithm>

#include "framework/tensor/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/primitives/philox_run.cc"
#include <hwy/foreach_target.h>  // Must come before the next two.
#include <hwy/highway.h>

#include "operators/primitives/simd_dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

void DrawRun(uint32_t* out, uint64_t key, uint64_t place, uint64_t first, int count) {
  for (int64_t i = 0; i < count; ++i) std::ranges::copy(Philox(key, place, first + i), out + 4 * i);
}

#else

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<uint32_t, kPhiloxRun>;
using Words = hn::Vec<Tag>;

HWY_INLINE void MultiplyWide(Words& high, Words& low, Words x, uint32_t factor) {
  const Tag d;
  const Words even = BitCast(d, MulEven(x, Set(d, factor)));
  const Words odd = BitCast(d, MulEven(Shuffle2301(x), Set(d, factor)));
  high = OddEven(odd, Shuffle2301(even));
  low = OddEven(Shuffle2301(odd), even);
}

void DrawRun(uint32_t* out, uint64_t key, uint64_t place, uint64_t first, int count) {
  const Tag d;
  for (size_t i = 0; i < static_cast<size_t>(count); i += Lanes(d)) {
    Words x0 = Set(d, static_cast<uint32_t>(place));
    Words x1 = Set(d, static_cast<uint32_t>(place >> 32U));
    Words x2 = Add(Set(d, static_cast<uint32_t>(first + i)), Iota(d, 0));
    Words x3 = Set(d, static_cast<uint32_t>(first >> 32U));
    auto key0 = static_cast<uint32_t>(key);
    auto key1 = static_cast<uint32_t>(key >> 32U);
    for (int round = 0; round < kPhiloxRounds; ++round) {
      const Words mix0 = Xor(x1, Set(d, key0));
      const Words mix2 = Xor(x3, Set(d, key1));
      const Words old0 = x0;
      MultiplyWide(x0, x1, x2, kPhiloxFactor1);
      MultiplyWide(x2, x3, old0, kPhiloxFactor0);
      x0 = Xor(x0, mix0);
      x2 = Xor(x2, mix2);
      key0 += kPhiloxKeyStep0;
      key1 += kPhiloxKeyStep1;
    }
    StoreInterleaved4(x0, x1, x2, x3, d, out + 4 * i);
  }
}

#endif

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(DrawRun);

PhiloxRun PhiloxRunFor(int64_t simd_target) { return LODRT_FOR_TARGET(DrawRun, simd_target); }

}  // namespace lodrt
#endif
