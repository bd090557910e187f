#pragma once

#include <limits>

#include "operators/primitives/reduce_ops.h"
#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// One step of delayed scaling, by one team with scratch for a copy of the history.
struct Fp8Update {
  static constexpr bool kTeam = true;

  float* scale;
  float* history;
  const float* amax;
  const double* due;  // Null if it always is.
  int64_t length;
  float largest;   // Of the format.
  float headroom;  // 2 ** margin.
  bool most_recent;

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t /*item*/, const Team& team) const {
    auto* const before = reinterpret_cast<float*>(team.scratch);
    const float now = scalar_math::Maximum(history[0], *amax);
    team.ForEach(length, [&](int64_t i) { before[i] = i == 0 ? now : history[i]; });
    team.Sync();
    if (now == 0 || (due != nullptr && *due == 0)) {
      if (team.leads()) history[0] = now;
      return;
    }
    team.ForEach(length, [&](int64_t i) { history[i] = i == 0 ? 0 : before[(i + 1) % length]; });

    float chosen = 0;
    tile::Reduce(
        chosen, [&](int64_t i) { return before[i]; }, most_recent ? 1 : length, reduce::maximum(),
        team);
    using Limits = std::numeric_limits<float>;
    if (!team.leads() || !(chosen > 0 && chosen <= Limits::max())) return;
    // At the lower end, so that its inverse is finite too.
    *scale = scalar_math::Maximum(Limits::min(),
                                  scalar_math::Minimum(largest / chosen / headroom, Limits::max()));
  }
};
LODRT_KERNEL(Fp8Update);

}  // namespace lodrt::kernels
