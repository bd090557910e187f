#pragma once

#include <limits>

#include "operators/primitives/portable.h"
#include "operators/primitives/scalar_math.h"

// The operators of reductions. Each is associative and commutative, and has an identity. The
// minimum and maximum of a NaN are NaN.
namespace lodrt::reduce {

// Numbers that are reduced together. A plain struct, so that it can be copied to a device.
// First, Rest: the types of its components.
template <typename First, typename... Rest>
struct Tuple {
  First first;
  Tuple<Rest...> rest;
};

template <typename First>
struct Tuple<First> {
  First first;
};

template <typename T>
inline constexpr bool kIsTuple = false;
template <typename... Components>
inline constexpr bool kIsTuple<Tuple<Components...>> = true;

// Applies an operator on numbers to each component of a tuple. Op: that operator.
template <typename Op>
struct Componentwise {
  template <typename T>
  LODRT_PORTABLE T operator()(const T& a, const T& b) const {
    if constexpr (!kIsTuple<T>) {
      return Op()(a, b);
    } else if constexpr (requires { a.rest; }) {
      return {Op()(a.first, b.first), (*this)(a.rest, b.rest)};
    } else {
      return {Op()(a.first, b.first)};
    }
  }

  template <typename T>
  static LODRT_PORTABLE T Identity() {
    if constexpr (!kIsTuple<T>) {
      return Op::template Identity<T>();
    } else if constexpr (requires(T a) { a.rest; }) {
      return {Identity<decltype(T::first)>(), Identity<decltype(T::rest)>()};
    } else {
      return {Identity<decltype(T::first)>()};
    }
  }
};

struct scalar_plus {
  template <typename T>
  LODRT_PORTABLE T operator()(T a, T b) const {
    return scalar_math::Add(a, b);
  }
  template <typename T>
  static LODRT_PORTABLE T Identity() {
    return 0;
  }
};

// Of (1, 9) and (2, 3), the lesser tuple is (1, 9), but the elementwise minimum is (1, 3). So on
// tuples, `minimum` and `maximum` would be misread either way, and do not compile.
struct minimum {
  template <typename T>
  LODRT_PORTABLE T operator()(T a, T b) const {
    return scalar_math::Minimum(a, b);
  }
  template <typename T>
  static LODRT_PORTABLE T Identity() {
    static_assert(!kIsTuple<T>, "minimum takes scalars. For tuples, use elementwise_minimum.");
    using Limits = std::numeric_limits<T>;
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
};

struct maximum {
  template <typename T>
  LODRT_PORTABLE T operator()(T a, T b) const {
    return scalar_math::Maximum(a, b);
  }
  template <typename T>
  static LODRT_PORTABLE T Identity() {
    static_assert(!kIsTuple<T>, "maximum takes scalars. For tuples, use elementwise_maximum.");
    using Limits = std::numeric_limits<T>;
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }
};

// These take scalars and tuples.
using plus = Componentwise<scalar_plus>;
using elementwise_minimum = Componentwise<minimum>;
using elementwise_maximum = Componentwise<maximum>;

}  // namespace lodrt::reduce
