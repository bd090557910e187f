#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <string_view>

// The number formats of products at inference, and how a float32 is rounded to each. Variables stay
// float32 in all of them: only files and packed weights hold the narrow codes.
namespace lodrt {

enum class Precision { kFloat32, kBf16, kInt8 };

// "float32", "bf16" or "int8". Parsing throws for any other name.
std::string_view PrecisionName(Precision precision);
Precision ParsePrecision(std::string_view name);

constexpr int64_t BytesOfCode(Precision precision) {
  return precision == Precision::kInt8 ? 1 : precision == Precision::kBf16 ? 2 : 4;
}

// Magnitudes have the order of these bits, with NaN above infinity. So their maximum finds a NaN
// too, and a loop over them vectorizes.
constexpr int32_t MagnitudeBits(float value) { return std::bit_cast<int32_t>(value) & INT32_MAX; }

// The upper half of the nearest float32 whose lower half is zero. NaN stays NaN.
constexpr uint16_t ToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t nearest = bits + 0x7FFFU + (bits >> 16U & 1U);
  return (MagnitudeBits(value) > 0x7F800000 ? bits | 0x400000U : nearest) >> 16U;
}

constexpr float FromBf16(uint16_t code) { return std::bit_cast<float>(uint32_t{code} << 16U); }

// An int8 code stands for itself times a scale. Codes go from -127 to 127, and the scale takes the
// largest magnitude to 127, so nothing saturates. It is NaN if that magnitude is not finite.
//
// It is rounded up to 16 bits, which makes each code times the scale exact in float32. So values
// that were rounded once give the same scale and the same codes again.
constexpr float Int8Scale(int32_t largest_bits) {
  if (largest_bits >= 0x7F800000) return std::numeric_limits<float>::quiet_NaN();
  constexpr float kLeast = 0x1p-120F;  // Neither it nor its inverse is denormal.
  const float scale = std::max(std::bit_cast<float>(largest_bits) / 127, kLeast);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(scale) + 0xFFU) & ~0xFFU);
}

// The nearest code to a value that has been divided by its scale. From 2^23 on, floats are whole
// numbers, so the addition rounds it and leaves it in the lowest byte.
constexpr int8_t ToInt8(float scaled) {
  return static_cast<int8_t>(std::bit_cast<int32_t>(scaled + 0x1.8p23F));
}

}  // namespace lodrt
