#pragma once

#include <cstdint>

namespace lodrt {

// The most draws of one call, which any vector's lanes divide.
inline constexpr int kPhiloxRun = 16;

// Writes the four words of Philox(key, place, first + i) to `out`, for each i below `count`, with
// one draw in each lane of a vector. `first` is a multiple of kPhiloxRun, and `out` has room for
// that many draws.
using PhiloxRun = void (*)(uint32_t* out, uint64_t key, uint64_t place, uint64_t first, int count);

PhiloxRun PhiloxRunFor(int64_t simd_target);

}  // namespace lodrt
