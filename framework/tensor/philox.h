#pragma once

#include <array>
#include <cstdint>

namespace lodrt {

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxFactor0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxFactor1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;

// Philox4x32-10 (Salmon et al., 2011): 128 random bits as a pure function of a key and a counter.
// So a draw does not depend on which thread makes it, or in what order.
constexpr std::array<uint32_t, 4> Philox(uint64_t key, uint64_t counter_low,
                                         uint64_t counter_high) {
  const auto low = [](uint64_t word) { return static_cast<uint32_t>(word); };
  const auto high = [](uint64_t word) { return static_cast<uint32_t>(word >> 32U); };
  std::array<uint32_t, 4> x = {low(counter_low), high(counter_low), low(counter_high),
                               high(counter_high)};
  uint32_t key0 = low(key);
  uint32_t key1 = high(key);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxFactor0} * x[0];
    const uint64_t second = uint64_t{kPhiloxFactor1} * x[2];
    x = {high(second) ^ x[1] ^ key0, low(second), high(first) ^ x[3] ^ key1, low(first)};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return x;
}

// A new key for the stream that `key` has at the place (a, b).
constexpr uint64_t DeriveKey(uint64_t key, uint64_t a, uint64_t b = 0) {
  const auto bits = Philox(key, a, b);
  return uint64_t{bits[1]} << 32U | bits[0];
}

}  // namespace lodrt
