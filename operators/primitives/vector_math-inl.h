// The names of elementwise_table.h, on vectors of float32 and on bundles of them. Highway includes
// this file once for each target, and this is its form of include guard.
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
#include "operators/primitives/vector_bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodrt::HWY_NAMESPACE {

HWY_INLINE V Select(M condition, V yes, V no) { return hn::IfThenElse(condition, yes, no); }

// These keep a NaN in `a`. The instructions of x86 answer a NaN with their second operand, but
// Highway's Max and Min drop it elsewhere.
inline constexpr bool kIsX86 = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3;
HWY_INLINE V AtLeast(V a, V low) { return kIsX86 ? Max(low, a) : Select(Lt(a, low), low, a); }
HWY_INLINE V AtMost(V a, V high) { return kIsX86 ? Min(high, a) : Select(Gt(a, high), high, a); }
HWY_INLINE V Maximum(V a, V b) { return Select(Or(Gt(a, b), IsNaN(a)), a, b); }
HWY_INLINE V Minimum(V a, V b) { return Select(Or(Lt(a, b), IsNaN(a)), a, b); }

// Adding this rounds a float to a whole number n, and leaves n + 127 in its low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

// 2^n for n from -126 to 127, 0 for -127, and infinity for 128.
HWY_INLINE V PowerOfTwo(V n_plus_rounder) {
  return hn::BitCast(D(),
                     hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), n_plus_rounder)));
}

HWY_INLINE V Log(V a) {
  using Limits = std::numeric_limits<float>;
  const V special =
      Select(Eq(a, K(0)), K(-Limits::infinity()), Select(Lt(a, K(0)), K(Limits::quiet_NaN()), a));
  return Select(And(Gt(a, K(0)), Lt(a, K(Limits::infinity()))), hn::Log(D(), a), special);
}

// For a from 0 to 1.
HWY_INLINE V Log1p(V a) { return hn::Log1p(D(), a); }

// For functions that cells rarely use, and whose special cases are many.
inline HWY_NOINLINE V EachLane(V a, V b, float (*function)(float, float)) {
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

LODRT_ON_BUNDLES(Add)
LODRT_ON_BUNDLES(Sub)
LODRT_ON_BUNDLES(Mul)
LODRT_ON_BUNDLES(Div)
LODRT_ON_BUNDLES(MulAdd)
LODRT_ON_BUNDLES(NegMulAdd)
LODRT_ON_BUNDLES(Neg)
LODRT_ON_BUNDLES(Abs)
LODRT_ON_BUNDLES(CopySignToAbs)
LODRT_ON_BUNDLES(Sqrt)
LODRT_ON_BUNDLES(Floor)
LODRT_ON_BUNDLES(Eq)
LODRT_ON_BUNDLES(Lt)
LODRT_ON_BUNDLES(Le)
LODRT_ON_BUNDLES(Gt)
LODRT_ON_BUNDLES(Select)
LODRT_ON_BUNDLES(AtLeast)
LODRT_ON_BUNDLES(AtMost)
LODRT_ON_BUNDLES(Maximum)
LODRT_ON_BUNDLES(Minimum)
LODRT_ON_BUNDLES(PowerOfTwo)
LODRT_ON_BUNDLES(Log)
LODRT_ON_BUNDLES(Log1p)
LODRT_ON_BUNDLES(Pow)
LODRT_ON_BUNDLES(FloorDivide)
LODRT_ON_BUNDLES(Remainder)
LODRT_ON_BUNDLES(Sin)
LODRT_ON_BUNDLES(Cos)

// From here on, T is a vector or a bundle.

// exp(kScale * x) = 2^n * exp(kScale * r), where |kScale * r| <= ln(2) / 2. kScale is a power of
// two of either sign, and goes into the constants.
template <typename T, int kScale = 1>
struct ExpParts {
  // r starts at x because a bundle's default constructor does not compile for NEON.
  HWY_INLINE explicit ExpParts(T x)
      : n_plus_rounder(MulAdd(x, K(1.44269504F * kScale), K(kRounder))), r(x) {
    const T n = Sub(n_plus_rounder, K(kRounder));
    // ln 2 in two parts, of which the first is short enough for its product to be exact.
    r = NegMulAdd(n, K(1.42860677e-6F / kScale), NegMulAdd(n, K(0.693145752F / kScale), x));
  }

  HWY_INLINE T Power() const { return PowerOfTwo(n_plus_rounder); }

  // exp(r) - 1, by a minimax fit of (exp(r) - 1 - r) / r^2; relative error 1.4e-8.
  HWY_INLINE T Fraction() const requires(kScale == 1) {
    T q = MulAdd(K(0.00138825102F), r, K(0.00836658044F));
    q = MulAdd(MulAdd(MulAdd(q, r, K(0.0416672018F)), r, K(0.166665432F)), r, K(0.499999981F));
    return MulAdd(Mul(r, r), q, r);
  }

  // The c of exp(kScale * r) = (c + r) / (c - r), by a minimax fit of r coth(r / 2) with an error
  // of 4.4e-9. It is half the work of Fraction, for a function that has to divide anyway.
  HWY_INLINE T Centre() const {
    const T square = Mul(r, r);
    const T q =
        MulAdd(K(-0.0027667466F * kScale * kScale * kScale), square, K(0.16666625F * kScale));
    return MulAdd(q, square, K(2.0F / kScale));
  }

  T n_plus_rounder;
  T r;
};

template <typename T>
HWY_INLINE T Exp(T a) {
  // The power is applied in two halves, so that overflow and underflow come out right.
  const ExpParts<T> parts(AtMost(AtLeast(a, K(-105)), K(89)));
  const T n = Sub(parts.n_plus_rounder, K(kRounder));
  const T half = MulAdd(n, K(0.5F), K(kRounder));
  const T rest = Sub(parts.n_plus_rounder, Sub(half, K(kRounder)));
  return Mul(Mul(Add(parts.Fraction(), K(1)), PowerOfTwo(half)), PowerOfTwo(rest));
}

// For a up to 88.
template <typename T>
HWY_INLINE T Expm1(T a) {
  const ExpParts<T> parts(AtLeast(a, K(-20)));
  return MulAdd(parts.Fraction(), parts.Power(), Sub(parts.Power(), K(1)));
}

// 1 / (exp(-a) + 1), with both sides times c - r.
template <typename T>
HWY_INLINE T Sigmoid(T a) {
  const ExpParts<T, -1> parts(AtMost(AtLeast(a, K(-89)), K(88)));
  const T c = parts.Centre();
  const T one = Sub(c, parts.r);
  return Div(one, MulAdd(parts.Power(), Add(c, parts.r), one));
}

// g / (g + 2) for g = exp(2|a|) - 1, with both sides times c - r. Nothing cancels near 0.
template <typename T>
HWY_INLINE T Tanh(T a) {
  const ExpParts<T, 2> parts(AtMost(Abs(a), K(10)));
  const T c = parts.Centre();
  const T grown = MulAdd(Sub(parts.Power(), K(1)), Add(c, parts.r), Add(parts.r, parts.r));
  return CopySignToAbs(Div(grown, MulAdd(Sub(c, parts.r), K(2), grown)), a);
}

// The tail beyond |a| is exp(-a^2 / 2) t p(t - 1/2), where t = 1 / (1 + 0.3 |a|).
template <typename T>
HWY_INLINE T NormalCdf(T a) {
  // A least-squares fit of p for |a| <= 15, highest power first; relative error 1.2e-7.
  constexpr int kTerms = 9;
  constexpr float kFit[kTerms] = {0.00541779352F, 0.032541573F,  -0.03320558F,
                                  -0.0774012357F, 0.0288159195F, 0.222080156F,
                                  0.346204668F,   0.329159021F,  0.221970588F};
  const T t = Div(K(1), MulAdd(Abs(a), K(0.3F), K(1)));
  const T centred = Sub(t, K(0.5F));
  T p = MulAdd(K(kFit[0]), centred, K(kFit[1]));
#pragma GCC unroll 7
  for (int i = 2; i < kTerms; ++i) p = MulAdd(p, centred, K(kFit[i]));
  const T tail = Mul(Mul(t, p), Exp(Mul(Mul(a, K(-0.5F)), a)));
  return Select(Lt(a, K(0)), tail, Sub(K(1), tail));
}

}  // namespace lodrt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
