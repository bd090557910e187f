// Vectors of float32, alone and in bundles. Highway includes this file once for each target, and
// this is its form of include guard.
#if defined(LODRT_VECTOR_BUNDLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODRT_VECTOR_BUNDLE_INL_H
#undef LODRT_VECTOR_BUNDLE_INL_H
#else
#define LODRT_VECTOR_BUNDLE_INL_H
#endif

#include <hwy/highway.h>

#include <concepts>

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using M = hn::Mask<D>;
inline constexpr int64_t kLanes = hn::MaxLanes(D());

// Four vectors that go through a formula side by side. An activation is one chain of some 70
// cycles, and a core does not look far enough ahead to overlap four of those by itself.
struct Bundle {
  V parts[4];
};
struct MaskBundle {
  M parts[4];
};
inline constexpr int64_t kBundleLanes = 4 * kLanes;

template <typename T>
concept Bundled = std::same_as<T, Bundle> || std::same_as<T, MaskBundle>;

HWY_INLINE Bundle Join(V a, V b, V c, V d) { return {{a, b, c, d}}; }
HWY_INLINE MaskBundle Join(M a, M b, M c, M d) { return {{a, b, c, d}}; }

// Beside a bundle, a single vector stands for all four parts.
template <int kIndex, typename T>
HWY_INLINE auto Part(const T& value) {
  if constexpr (Bundled<T>) {
    return value.parts[kIndex];
  } else {
    return value;
  }
}

// Lets a function of vectors take bundles too.
#define LODRT_ON_BUNDLES(function)                                                            \
  template <typename... T>                                                                    \
  requires(Bundled<T> || ...) HWY_INLINE auto function(T... in) {                             \
    return Join(function(Part<0>(in)...), function(Part<1>(in)...), function(Part<2>(in)...), \
                function(Part<3>(in)...));                                                    \
  }

HWY_INLINE V K(float value) { return hn::Set(D(), value); }
HWY_INLINE V Load(const float* in) { return hn::LoadU(D(), in); }
HWY_INLINE void Store(float* out, V value) { hn::StoreU(value, D(), out); }

HWY_INLINE Bundle LoadBundle(const float* in) {
  return Join(Load(in), Load(in + kLanes), Load(in + 2 * kLanes), Load(in + 3 * kLanes));
}
HWY_INLINE void Store(float* out, Bundle value) {
  Store(out, value.parts[0]);
  Store(out + kLanes, value.parts[1]);
  Store(out + 2 * kLanes, value.parts[2]);
  Store(out + 3 * kLanes, value.parts[3]);
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
