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
LODRT_SCALAR(Sqrt, (T a), std::sqrt(a))
LODRT_SCALAR(Sin, (T a), std::sin(a))
LODRT_SCALAR(Cos, (T a), std::cos(a))
LODRT_SCALAR(Tanh, (T a), std::tanh(a))
LODRT_SCALAR(Sigmoid, (T a), 1 / (1 + std::exp(-a)))

#undef LODRT_SCALAR

}  // namespace lodrt::scalar_math
