#pragma once

#include <bit>

#include "framework/tensor/fp8.h"
#include "operators/primitives/reduce_ops.h"
#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// Rounds `size` elements, as one row.
struct Fp8Round {
  static constexpr bool kVectorizes = true;

  float* out;
  const float* in;
  const float* scale;
  Fp8Format format;
  int64_t size;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t /*row*/, const Lanes& lanes) const {
    const float factor = *scale;
    const float inverse = 1 / factor;
    lanes.ForEach(size, [&](int64_t i) { out[i] = format.Round(in[i] * factor) * inverse; });
  }
};
LODRT_KERNEL(Fp8Round);

// The largest magnitude of each run of `size` elements, leaving NaN out.
struct Fp8Amax {
  static constexpr bool kTeam = true;
  static constexpr bool kVectorizes = true;

  float* out;
  const float* in;
  int64_t size;

  // Magnitudes have the order of their bits, and a maximum of integers vectorizes.
  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t run, const Team& team) const {
    constexpr int32_t kInfinity = 0x7F800000;
    int32_t own = 0;
    team.ForEach(size, [&](int64_t i) {
      const int32_t bits = std::bit_cast<int32_t>(in[run * size + i]) & INT32_MAX;
      const int32_t counted = bits > kInfinity ? 0 : bits;
      own = counted > own ? counted : own;
    });
    int32_t largest = 0;
    tile::ReduceBlock(largest, own, reduce::maximum(), team);
    if (team.leads()) out[run] = std::bit_cast<float>(largest);
  }
};
LODRT_KERNEL(Fp8Amax);

}  // namespace lodrt::kernels
