#include "operators/primitives/fold_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/primitives/fold_rows.cc"
#include <hwy/foreach_target.h>  // Must come before the next two.
#include <hwy/highway.h>

#include "operators/primitives/simd_dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <bool kAdds, typename D>
HWY_INLINE void FoldVector(D d, float* out, const float* in) {
  const auto total = hn::LoadU(d, out);
  const auto term = hn::LoadU(d, in);
  const auto keeps = hn::Or(hn::Gt(total, term), hn::IsNaN(total));
  hn::StoreU(kAdds ? hn::Add(total, term) : hn::IfThenElse(keeps, total, term), d, out);
}

template <bool kAdds>
void Fold(float* out, const float* in, const int32_t* slots, int64_t rows, int64_t width) {
  constexpr hn::ScalableTag<float> kWide;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kWide));
  for (int64_t row = 0; row < rows; ++row, in += width) {
    float* total = slots == nullptr ? out : out + slots[row] * width;
    int64_t i = 0;
    for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
      FoldVector<kAdds>(kWide, total + i, in + i);
      FoldVector<kAdds>(kWide, total + i + kLanes, in + i + kLanes);
    }
    for (; i < width; ++i) FoldVector<kAdds>(hn::CappedTag<float, 1>(), total + i, in + i);
  }
}

}  // namespace

RowFolds Folds() { return {Fold<true>, Fold<false>}; }

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodrt {

HWY_EXPORT(Folds);

RowFolds RowFoldsFor(int64_t simd_target) { return LODRT_FOR_TARGET(Folds, simd_target)(); }

}  // namespace lodrt
#endif
