#pragma once

#include <cmath>
#include <type_traits>

#include "operators/primitives/portable.h"

// The names of elementwise_table.h, on one element of type T.
namespace lodrt::scalar_math {

// Integers wrap round, as NumPy's do.
template <typename T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

#define LODRT_SCALAR(name, parameters, formula) \
  template <typename T>                         \
  LODRT_PORTABLE auto name parameters {         \
    return formula;                             \
  }

LODRT_SCALAR(IsNan, (T a), a != a)  // NOLINT(misc-redundant-expression)
LODRT_SCALAR(Gt, (T a, T b), a > b)
LODRT_SCALAR(Lt, (T a, T b), a < b)
LODRT_SCALAR(Le, (T a, T b), a <= b)
LODRT_SCALAR(Eq, (T a, T b), a == b)
LODRT_SCALAR(Select, (bool condition, T yes, T no), condition ? yes : no)

LODRT_SCALAR(Add, (T a, T b), static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b)))
LODRT_SCALAR(Sub, (T a, T b), static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b)))
LODRT_SCALAR(Mul, (T a, T b), static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b)))
LODRT_SCALAR(Neg, (T a), static_cast<T>(-Wrapping<T>(a)))
LODRT_SCALAR(Abs, (T a), a <= 0 ? Sub(T{0}, a) : a)  // Subtracting, so that -0 becomes 0.
LODRT_SCALAR(Maximum, (T a, T b), a > b || IsNan(a) ? a : b)
LODRT_SCALAR(Minimum, (T a, T b), a < b || IsNan(a) ? a : b)

LODRT_SCALAR(Div, (T a, T b), a / b)
LODRT_SCALAR(Pow, (T a, T b), std::pow(a, b))
LODRT_SCALAR(Exp, (T a), std::exp(a))
LODRT_SCALAR(Log, (T a), std::log(a))
LODRT_SCALAR(Expm1, (T a), std::expm1(a))
LODRT_SCALAR(Log1p, (T a), std::log1p(a))
LODRT_SCALAR(Floor, (T a), std::floor(a))
LODRT_SCALAR(Sqrt, (T a), std::sqrt(a))
LODRT_SCALAR(Sin, (T a), std::sin(a))
LODRT_SCALAR(Cos, (T a), std::cos(a))
LODRT_SCALAR(Tanh, (T a), std::tanh(a))
LODRT_SCALAR(Sigmoid, (T a), 1 / (1 + std::exp(-a)))
LODRT_SCALAR(NormalCdf, (T a), std::erfc(a* static_cast<T>(-0.70710678118654752)) / 2)

#undef LODRT_SCALAR

// What C leaves of a / b, with the sign of a. The integer cases that would trap leave 0.
template <typename T>
LODRT_PORTABLE T TruncatedRemainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || b == -1 ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

// NumPy's a % b, which has the sign of b.
template <typename T>
LODRT_PORTABLE T Remainder(T a, T b) {
  const T rest = TruncatedRemainder(a, b);
  if (rest == 0) return 0;
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// NumPy's a // b, which agrees with Remainder. An integer over 0 gives 0.
template <typename T>
LODRT_PORTABLE T FloorDivide(T a, T b) {
  const T rest = TruncatedRemainder(a, b);
  const T borrow = rest != 0 && (rest < 0) != (b < 0) ? 1 : 0;
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return 0;
    return b == -1 ? Neg(a) : a / b - borrow;
  } else {
    return b == 0 ? a / b : std::rint((a - rest) / b) - borrow;
  }
}

}  // namespace lodrt::scalar_math
