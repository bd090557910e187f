#pragma once

#include "operators/convolution/grid.h"
#include "operators/primitives/scalar_math.h"

namespace lodrt::kernels {

enum class WindowPoolKind { kMax, kMean, kMeanWithPadding };

// What the sum of a window is divided by. Padding that counts ends where the user's does, even if
// a last window reaches past it.
LODRT_PORTABLE int64_t WindowDivisor(const Grid& grid, const Grid::Place& place,
                                     WindowPoolKind kind) {
  int64_t divisor = 1;
  for (int i = 0; i < 3; ++i) {
    Axis axis = grid.axes[i];
    int64_t inputs = place.inputs[i];
    if (kind == WindowPoolKind::kMeanWithPadding) {
      inputs += axis.before + axis.after;
      axis.before = 0;
    }
    divisor *= axis.TapsOf(place.at[i], inputs).count;
  }
  return divisor > 0 ? divisor : 1;
}

// An item is one output position. A window that lies wholly on padding gives 0. T: the element.
template <typename T>
struct WindowPool {
  static constexpr bool kVectorizes = true;

  Grid grid;
  WindowPoolKind kind;
  int64_t channels;
  T* out;
  const T* in;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t position, const Lanes& lanes) const {
    const Grid::Place place = grid.PlaceOf(position);
    T* const y = out + position * channels;
    bool started = false;
    grid.ForTaps(place, [&](int64_t /*tap*/, int64_t source) {
      const T* const x = in + source * channels;
      if (!started) {
        lanes.ForEach(channels, [&](int64_t i) { y[i] = x[i]; });
      } else if (kind == WindowPoolKind::kMax) {
        lanes.ForEach(channels, [&](int64_t i) { y[i] = scalar_math::Maximum(y[i], x[i]); });
      } else {
        lanes.ForEach(channels, [&](int64_t i) { y[i] += x[i]; });
      }
      return started = true;
    });
    if (!started) {
      lanes.ForEach(channels, [&](int64_t i) { y[i] = 0; });
    } else if (kind != WindowPoolKind::kMax) {
      const auto divisor = static_cast<T>(WindowDivisor(grid, place, kind));
      lanes.ForEach(channels, [&](int64_t i) { y[i] /= divisor; });
    }
  }
};
LODRT_FLOAT_KERNELS(WindowPool);

// An item is one input position, which adds up its shares of the windows that hold it. Of equal
// maxima, the first takes the gradient. T: the element.
template <typename T>
struct WindowPoolGradient {
  static constexpr bool kVectorizes = true;

  Grid grid;
  Grid back;  // From an input to the outputs that read it.
  WindowPoolKind kind;
  int64_t channels;
  T* out;
  const T* in;
  const T* pooled;
  const T* gradient;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t position, const Lanes& lanes) const {
    T* const sum = out + position * channels;
    // All loops here take tiles, so that an element stays with one lane.
    lanes.ForTiles(channels, [&](int64_t first, int count) {
      for (int i = 0; i < count; ++i) sum[first + i] = 0;
    });
    back.ForTaps(back.PlaceOf(position), [&](int64_t /*tap*/, int64_t window) {
      const Grid::Place place = grid.PlaceOf(window);
      const T* const share = gradient + window * channels;
      if (kind != WindowPoolKind::kMax) {
        const auto divisor = static_cast<T>(WindowDivisor(grid, place, kind));
        lanes.ForTiles(channels, [&](int64_t first, int count) {
          for (int64_t i = first; i < first + count; ++i) sum[i] += share[i] / divisor;
        });
        return true;
      }
      lanes.ForTiles(channels, [&](int64_t first, int count) {
        const T* const largest = pooled + window * channels + first;
        int wins[Lanes::kTile];
        for (int i = 0; i < count; ++i) wins[i] = 1;
        // Keeps the channels in which `source` is a maximum, or is none. Returns whether any stay.
        const auto keep = [&](int64_t source, int wanted) {
          const T* const x = in + source * channels + first;
          int any = 0;
          for (int i = 0; i < count; ++i) {
            wins[i] &= int{(int{x[i] == largest[i]} | int{scalar_math::IsNan(x[i])}) == wanted};
            any |= wins[i];
          }
          return any != 0;
        };
        // Most positions are no maximum, and need not search their window for an earlier one.
        if (!keep(position, 1)) return;
        grid.ForTaps(place, [&](int64_t /*tap*/, int64_t source) {
          return source != position && keep(source, 0);
        });
        for (int i = 0; i < count; ++i) {
          const T term = share[first + i];
          sum[first + i] += wins[i] != 0 ? term : 0;
        }
      });
      return true;
    });
  }
};
LODRT_FLOAT_KERNELS(WindowPoolGradient);

}  // namespace lodrt::kernels
