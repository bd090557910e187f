#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

// The names of elementwise_table.h, on one element.
namespace lodrt::scalar_math {

// Integers wrap round, as NumPy's do.
inline auto Wrapping(std::integral auto a) {
  return static_cast<std::make_unsigned_t<decltype(a)>>(a);
}
inline auto Wrapping(std::floating_point auto a) { return a; }

inline bool Gt(auto a, auto b) { return a > b; }
inline bool Lt(auto a, auto b) { return a < b; }
inline auto Select(bool condition, auto yes, auto no) { return condition ? yes : no; }

inline auto Add(auto a, auto b) { return static_cast<decltype(a)>(Wrapping(a) + Wrapping(b)); }
inline auto Sub(auto a, auto b) { return static_cast<decltype(a)>(Wrapping(a) - Wrapping(b)); }
inline auto Mul(auto a, auto b) { return static_cast<decltype(a)>(Wrapping(a) * Wrapping(b)); }
inline auto Neg(auto a) { return static_cast<decltype(a)>(-Wrapping(a)); }
inline auto Abs(auto a) { return std::signbit(a) ? Neg(a) : a; }
inline auto Maximum(auto a, auto b) { return a > b || std::isnan(a) ? a : b; }
inline auto Minimum(auto a, auto b) { return a < b || std::isnan(a) ? a : b; }

inline auto Div(auto a, auto b) { return a / b; }
inline auto Pow(auto a, auto b) { return std::pow(a, b); }
inline auto Exp(auto a) { return std::exp(a); }
inline auto Log(auto a) { return std::log(a); }
inline auto Sqrt(auto a) { return std::sqrt(a); }
inline auto Sin(auto a) { return std::sin(a); }
inline auto Cos(auto a) { return std::cos(a); }
inline auto Tanh(auto a) { return std::tanh(a); }
inline auto Sigmoid(auto a) { return 1 / (1 + std::exp(-a)); }

// Where the largest of `count` strided elements is. The first of equal ones wins, and NaN beats
// every number.
inline int64_t ArgMax(const auto* in, int64_t count, int64_t stride = 1) {
  int64_t best = 0;
  for (int64_t i = 1; i < count && !std::isnan(in[best * stride]); ++i) {
    if (!(in[i * stride] <= in[best * stride])) best = i;
  }
  return best;
}

}  // namespace lodrt::scalar_math
