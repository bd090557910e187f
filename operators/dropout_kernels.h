#pragma once

#include "framework/philox.h"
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
  T* out;
  const T* in;
  const uint64_t* keys;
  const uint64_t* random_state;
  int64_t width;
  uint64_t salt;
  uint32_t threshold;
  T scale;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t row, const Lanes& lanes) const {
    const uint64_t key = DeriveKey(random_state[0], random_state[1], salt);
    lanes.ForEach((width + 3) / 4, [&](int64_t draw) {
      const auto bits = Philox(key, keys[row], draw);
      for (int i = 0; i < 4 && 4 * draw + i < width; ++i) {
        const int64_t at = row * width + 4 * draw + i;
        out[at] = in[at] * (static_cast<T>(bits[i] >= threshold) * scale);
      }
    });
  }
};
LODRT_FLOAT_KERNELS(Dropout);

}  // namespace lodrt::kernels
