// The names of elementwise_table.h, on vectors of float32. Highway includes this file once for
// each target, and this is its form of include guard.
#if defined(LODRT_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODRT_VECTOR_MATH_INL_H
#undef LODRT_VECTOR_MATH_INL_H
#else
#define LODRT_VECTOR_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cmath>
#include <limits>

#include "operators/primitives/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
inline constexpr int64_t kLanes = hn::MaxLanes(D());

HWY_INLINE V K(float value) { return hn::Set(D(), value); }
HWY_INLINE V Load(const float* in) { return hn::LoadU(D(), in); }
HWY_INLINE void Store(float* out, V value) { hn::StoreU(value, D(), out); }
HWY_INLINE V Select(hn::Mask<D> condition, V yes, V no) {
  return hn::IfThenElse(condition, yes, no);
}

// Highway's Max and Min drop a NaN on some targets. These keep one in `a`.
HWY_INLINE V AtLeast(V a, float low) { return Select(Lt(a, K(low)), K(low), a); }
HWY_INLINE V AtMost(V a, float high) { return Select(Gt(a, K(high)), K(high), a); }
HWY_INLINE V Maximum(V a, V b) { return Select(Or(Gt(a, b), IsNaN(a)), a, b); }
HWY_INLINE V Minimum(V a, V b) { return Select(Or(Lt(a, b), IsNaN(a)), a, b); }

// Adding this rounds a float to a whole number n, and leaves n + 127 in its low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

// 2^n for n from -126 to 127, and 0 for -127.
HWY_INLINE V PowerOfTwo(V n_plus_rounder) {
  return hn::BitCast(D(),
                     hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), n_plus_rounder)));
}

// exp(x) = 2^n * (1 + fraction).
struct ExpParts {
  V n_plus_rounder;
  V fraction;
};

HWY_INLINE ExpParts SplitExp(V x) {
  const V rounded = MulAdd(x, K(1.44269504F), K(kRounder));
  const V n = Sub(rounded, K(kRounder));
  // ln 2 in two parts, of which the first is short enough for its product to be exact.
  const V r = NegMulAdd(n, K(1.42860677e-6F), NegMulAdd(n, K(0.693145752F), x));
  // A minimax fit of (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2; relative error 1.4e-8.
  V q = MulAdd(K(0.00138825102F), r, K(0.00836658044F));
  q = MulAdd(MulAdd(MulAdd(q, r, K(0.0416672018F)), r, K(0.166665432F)), r, K(0.499999981F));
  return {rounded, MulAdd(Mul(r, r), q, r)};
}

HWY_INLINE V Exp(V a) {
  // The power is applied in two halves, so that overflow and underflow come out right.
  const ExpParts parts = SplitExp(AtMost(AtLeast(a, -105), 89));
  const V n = Sub(parts.n_plus_rounder, K(kRounder));
  const V half = MulAdd(n, K(0.5F), K(kRounder));
  const V rest = Sub(parts.n_plus_rounder, Sub(half, K(kRounder)));
  return Mul(Mul(Add(parts.fraction, K(1)), PowerOfTwo(half)), PowerOfTwo(rest));
}

HWY_INLINE V Sigmoid(V a) {
  const ExpParts parts = SplitExp(AtLeast(Or(a, K(-0.0F)), -88));
  const V power = PowerOfTwo(parts.n_plus_rounder);
  const V small = MulAdd(parts.fraction, power, power);  // exp(-|a|)
  return Div(Select(Lt(a, K(0)), small, K(1)), Add(small, K(1)));
}

HWY_INLINE V Tanh(V a) {
  const ExpParts parts = SplitExp(AtMost(Abs(Add(a, a)), 20));
  const V power = PowerOfTwo(parts.n_plus_rounder);
  const V grown = MulAdd(parts.fraction, power, Sub(power, K(1)));  // exp(2|a|) - 1, exact near 0
  return CopySignToAbs(Div(grown, Add(grown, K(2))), a);
}

HWY_INLINE V Log(V a) {
  using Limits = std::numeric_limits<float>;
  const V special =
      Select(Eq(a, K(0)), K(-Limits::infinity()), Select(Lt(a, K(0)), K(Limits::quiet_NaN()), a));
  return Select(And(Gt(a, K(0)), Lt(a, K(Limits::infinity()))), hn::Log(D(), a), special);
}

// For a up to 88.
HWY_INLINE V Expm1(V a) {
  const ExpParts parts = SplitExp(AtLeast(a, -20));
  const V power = PowerOfTwo(parts.n_plus_rounder);
  return MulAdd(parts.fraction, power, Sub(power, K(1)));
}

// For a from 0 to 1.
HWY_INLINE V Log1p(V a) { return hn::Log1p(D(), a); }

// The tail beyond |a| is exp(-a^2 / 2) t p(t - 1/2), where t = 1 / (1 + 0.3 |a|).
HWY_INLINE V NormalCdf(V a) {
  // A least-squares fit of p for |a| <= 15, highest power first; relative error 1.2e-7.
  constexpr float kFit[] = {0.00541779352F, 0.032541573F,  -0.03320558F,
                            -0.0774012357F, 0.0288159195F, 0.222080156F,
                            0.346204668F,   0.329159021F,  0.221970588F};
  const V t = Div(K(1), MulAdd(Abs(a), K(0.3F), K(1)));
  const V centred = Sub(t, K(0.5F));
  V p = K(0);
#pragma GCC unroll 9
  for (const float coefficient : kFit) p = MulAdd(p, centred, K(coefficient));
  const V tail = Mul(Mul(t, p), Exp(Mul(Mul(a, K(-0.5F)), a)));
  return Select(Lt(a, K(0)), tail, Sub(K(1), tail));
}

// For functions that cells rarely use, and whose special cases are many.
HWY_INLINE V EachLane(V a, V b, float (*function)(float, float)) {
  float first[kLanes];
  float second[kLanes];
  Store(first, a);
  Store(second, b);
  for (int64_t i = 0; i < kLanes; ++i) first[i] = function(first[i], second[i]);
  return Load(first);
}

HWY_INLINE V Pow(V a, V b) {
  return EachLane(a, b, [](float x, float y) { return std::pow(x, y); });
}
HWY_INLINE V FloorDivide(V a, V b) { return EachLane(a, b, scalar_math::FloorDivide<float>); }
HWY_INLINE V Remainder(V a, V b) { return EachLane(a, b, scalar_math::Remainder<float>); }
HWY_INLINE V Sin(V a) {
  return EachLane(a, a, [](float x, float) { return std::sin(x); });
}
HWY_INLINE V Cos(V a) {
  return EachLane(a, a, [](float x, float) { return std::cos(x); });
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
