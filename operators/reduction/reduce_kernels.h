#pragma once

#include <type_traits>

#include "operators/primitives/reduce_ops.h"
#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// An element and its place. T: the element.
template <typename T>
struct Placed {
  T value;
  int64_t place;
};

// Keeps the larger element. NaN beats every number, and of equal ones the earlier wins.
struct Best {
  template <typename P>
  static LODRT_PORTABLE bool Beats(const P& a, const P& b) {
    if (a.value < b.value || a.value > b.value) return a.value > b.value;
    const bool a_nan = scalar_math::IsNan(a.value);
    return a_nan != scalar_math::IsNan(b.value) ? a_nan : a.place < b.place;
  }
  template <typename P>
  LODRT_PORTABLE P operator()(const P& a, const P& b) const {
    return Beats(a, b) ? a : b;
  }
  template <typename P>
  static LODRT_PORTABLE P Identity() {
    return {reduce::maximum::Identity<decltype(P::value)>(), INT64_MAX};
  }
};

enum class AxisResult { kSum, kMax, kArgMax };

// Reduces the middle axis of [outer, size, inner], with a team for each result. T: the element.
template <typename T>
struct ReduceAxis {
  static constexpr bool kTeam = true;

  AxisResult result;
  void* out;
  const T* in;
  int64_t size, inner;

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t item, const Team& team) const {
    const T* first = in + item / inner * size * inner + item % inner;
    if (result == AxisResult::kSum) {
      using Sum = std::conditional_t<std::is_integral_v<T>, T, double>;
      Sum sum = 0;
      tile::Reduce(
          sum, [&](int64_t i) { return Sum{first[i * inner]}; }, size, reduce::plus(), team);
      if (team.leads()) static_cast<T*>(out)[item] = static_cast<T>(sum);
      return;
    }
    Placed<T> best = {};
    tile::Reduce(
        best,
        [&](int64_t i) {
          return Placed<T>{first[i * inner], i};
        },
        size, Best(), team);
    if (!team.leads()) return;
    if (result == AxisResult::kMax) {
      static_cast<T*>(out)[item] = best.value;
    } else {
      static_cast<int64_t*>(out)[item] = best.place;
    }
  }
};
LODRT_NUMBER_KERNELS(ReduceAxis);

}  // namespace lodrt::kernels
