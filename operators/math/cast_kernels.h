#pragma once

#include <limits>
#include <type_traits>

#include "framework/tensor/dtype.h"
#include "operators/primitives/scalar_math.h"
#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// To, From: element types, where a byte is a bool.
template <typename To, typename From>
LODRT_PORTABLE To Convert(From in) {
  if constexpr (std::is_same_v<To, uint8_t> || std::is_same_v<From, uint8_t>) {
    return in != 0 ? 1 : 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (scalar_math::IsNan(in)) return 0;
    if (in <= static_cast<From>(Limits::min())) return Limits::min();
    return in >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(in);
  } else {
    return static_cast<To>(in);
  }
}

// Converts `size` elements, as one row. To: the element of the output.
template <typename To>
struct Cast {
  To* out;
  const void* in;
  DType from;
  int64_t size;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    switch (from) {
      case DType::kFloat32:
        return Run<float>(lanes);
      case DType::kFloat64:
        return Run<double>(lanes);
      case DType::kInt32:
        return Run<int32_t>(lanes);
      case DType::kInt64:
        return Run<int64_t>(lanes);
      case DType::kBool:
        return Run<uint8_t>(lanes);
    }
  }

  template <typename From, typename Lanes>
  LODRT_PORTABLE void Run(const Lanes& lanes) const {
    lanes.ForTiles(size, [&](int64_t first, int count) {
      tile::Tile<From, Lanes::kTile> values = {};
      tile::Tile<To, Lanes::kTile> converted;
      tile::Read(values, static_cast<const From*>(in) + first, count);
      tile::Apply(
          converted, [](From value) { return Convert<To>(value); }, values);
      tile::Write(out + first, converted, count);
    });
  }
};
LODRT_NUMBER_KERNELS(Cast);
LODRT_KERNEL(Cast<uint8_t>);

}  // namespace lodrt::kernels
