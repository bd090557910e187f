#pragma once

#include "framework/tensor/fp8.h"
#include "operators/primitives/tile.h"

namespace lodrt::kernels {

// FP8 units take only runs of codes that start and end at a multiple of this.
inline constexpr int kFp8Run = 16;

// Encodes each run of `size` elements as one of `padded` codes, which ends in zeros.
struct Fp8Encode {
  uint8_t* out;
  const float* in;
  const float* scale;
  Fp8Format format;
  int64_t size, padded;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t run, const Lanes& lanes) const {
    const float factor = *scale;
    lanes.ForEach(padded, [&](int64_t i) {
      out[run * padded + i] = i < size ? format.Encode(in[run * size + i] * factor) : 0;
    });
  }
};
LODRT_KERNEL(Fp8Encode);

// Turns in[rows, columns] into out[columns, padded], whose rows end in zeros. An item is kFp8Run
// rows of `in`. So neighbouring lanes read neighbouring codes, and each writes a whole vector.
struct Fp8Transpose {
  uint8_t* out;
  const uint8_t* in;
  int64_t rows, columns, padded;

  template <typename Lanes>
  LODRT_PORTABLE void operator()(int64_t item, const Lanes& lanes) const {
    const int64_t first = item * kFp8Run;
    const int count = rows - first < kFp8Run ? static_cast<int>(rows - first) : kFp8Run;
    lanes.ForEach(columns, [&](int64_t column) {
      tile::Tile<uint8_t, kFp8Run> codes = {};
      tile::ReadReduce(
          codes, [&](int64_t row) { return in[row * columns + column]; }, first, count);
      tile::Write(out + column * padded + first, codes, kFp8Run);
    });
  }
};
LODRT_KERNEL(Fp8Transpose);

}  // namespace lodrt::kernels
