// NVRTC has no standard library. It gets this file for <cmath>, <cstdint> and <type_traits>, with
// the few names that portable code needs in order to compute on floats.
#ifndef LODRT_JIT_STD
#define LODRT_JIT_STD

using int64_t = long long;

namespace std {

using ::cos, ::erfc, ::exp, ::expm1, ::floor, ::fmod, ::log, ::log1p, ::pow, ::rint, ::sin, ::sqrt,
    ::tanh;

template <typename T>
inline constexpr bool is_integral_v = static_cast<T>(0.5) == 0;

template <typename T>
struct make_unsigned;

template <typename T>
struct type_identity {
  using type = T;
};

template <bool kCondition, typename Yes, typename No>
struct conditional : type_identity<Yes> {};
template <typename Yes, typename No>
struct conditional<false, Yes, No> : type_identity<No> {};
template <bool kCondition, typename Yes, typename No>
using conditional_t = typename conditional<kCondition, Yes, No>::type;

}  // namespace std

#endif
