#pragma once

#include "framework/tensor/philox.h"
#include "operators/primitives/philox_run.h"
#include "operators/primitives/portable.h"

namespace lodrt::kernels {

// Gives each entry of a sequence its key, from that of the sequence. Without `in`, a sequence's
// key is its number.
struct DeriveKeys {
  uint64_t* out;
  const uint64_t* in;
  const int64_t* offsets;
  bool shared;  // Whether the entries take the sequence's key as it is.

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t sequence, const Lanes& lanes) const {
    const uint64_t key = in != nullptr ? in[sequence] : static_cast<uint64_t>(sequence);
    const int64_t first = offsets[sequence];
    lanes.ForEach(offsets[sequence + 1] - first,
                  [&](int64_t i) { out[first + i] = shared ? key : DeriveKey(key, i); });
  }
};
LODRT_KERNEL(DeriveKeys);

// One draw serves four columns. T: the element.
template <typename T>
struct Dropout {
  static constexpr bool kVectorizes = true;

  T* out;
  const T* in;
  const uint64_t* keys;
  const uint64_t* random_state;
  int64_t width;
  uint64_t salt;
  uint32_t threshold;
  T scale;
  PhiloxRun draw_on_host;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    const uint64_t key = DeriveKey(random_state[0], random_state[1], salt);
    lanes.ForTiles((width + 3) / 4, [&](int64_t first, int count) {
      uint32_t bits[4 * Lanes::kTile];
      if constexpr (Lanes::kOnHost) {
        static_assert(Lanes::kTile == kPhiloxRun);
        draw_on_host(bits, key, keys[row], first, count);
      } else {
        for (int draw = 0; draw < count; ++draw) {
          const auto words = Philox(key, keys[row], first + draw);
          for (int i = 0; i < 4; ++i) bits[4 * draw + i] = words[i];
        }
      }
      const int64_t at = row * width + 4 * first;
      const int64_t left = width - 4 * first;
      const int64_t columns = left < 4 * int64_t{count} ? left : 4 * int64_t{count};
      // In two loops, or the compiler would branch on each element.
      T factors[4 * Lanes::kTile];
      for (int64_t i = 0; i < columns; ++i) factors[i] = bits[i] >= threshold ? scale : 0;
      for (int64_t i = 0; i < columns; ++i) out[at + i] = in[at + i] * factors[i];
    });
  }
};
LODRT_FLOAT_KERNELS(Dropout);

}  // namespace lodrt::kernels
