#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace lodrt {

// A format of 8-bit floats, with the one definition of its casts for both devices and for files.
// They round to nearest, ties to even, and keep -0 and NaN. Whatever lies past the largest finite
// value becomes that value, infinity too.
struct Fp8Format {
  uint32_t mantissa_bits;
  uint32_t bias;
  float largest;

  // The format's value for `value`. It has no branch, so loops of it vectorize.
  constexpr float Round(float value) const {
    return FromBits(Bits(Nearest(Saturated(value))) | (Bits(value) & kSignBit));
  }

  constexpr uint8_t Encode(float value) const {
    if ((Bits(value) & ~kSignBit) > kInfinity) return kNanCode;
    const float magnitude = Saturated(value);
    const float anchor = Anchor(magnitude);
    // The count of last places includes the leading 1, which carries into the exponent.
    const uint32_t places = Bits(magnitude + anchor) - Bits(anchor);
    const uint32_t code = ((Exponent(magnitude) - LeastExponent()) << mantissa_bits) + places;
    return static_cast<uint8_t>(code | (Bits(value) & kSignBit) >> 24U);
  }

  // The inverse of Encode. A code that it never gives is NaN.
  constexpr float Decode(uint8_t code) const {
    const uint32_t exponent = (code & 0x7FU) >> mantissa_bits;
    const uint32_t above_least = exponent == 0 ? 0 : exponent - 1;
    const uint32_t places = (code & 0x7FU) - (above_least << mantissa_bits);
    const float magnitude = static_cast<float>(places) *
                            FromBits((LeastExponent() + above_least - mantissa_bits) << 23U);
    return FromBits(magnitude > largest ? kQuietNan : Bits(magnitude) | (code & 0x80U) << 24U);
  }

  // Whether `value` loses more than its rounding, as the format ends below it.
  constexpr bool Saturates(float value) const {
    const float magnitude = FromBits(Bits(value) & ~kSignBit);
    return magnitude > 2 * largest || Nearest(magnitude) > largest;
  }

  constexpr bool operator==(const Fp8Format&) const = default;

 private:
  static constexpr uint32_t kSignBit = 0x80000000;
  static constexpr uint32_t kInfinity = 0x7F800000;
  static constexpr uint32_t kQuietNan = 0x7FC00000;
  static constexpr uint8_t kNanCode = 0x7F;

  static constexpr uint32_t Bits(float value) { return std::bit_cast<uint32_t>(value); }
  static constexpr float FromBits(uint32_t bits) { return std::bit_cast<float>(bits); }

  constexpr float Saturated(float value) const {
    const uint32_t bits = Bits(value) & ~kSignBit;
    const uint32_t limit = bits > kInfinity ? bits : Bits(largest);
    return FromBits(bits < limit ? bits : limit);
  }

  // These two are biased as float32's are. Subnormals have the least.
  constexpr uint32_t LeastExponent() const { return 128 - bias; }
  constexpr uint32_t Exponent(float magnitude) const {
    const uint32_t own = Bits(magnitude) >> 23U;
    return own > LeastExponent() ? own : LeastExponent();
  }

  // The power of two whose last place in float32 is that of `magnitude` in this format. So the
  // float32 sum of the two does the rounding.
  constexpr float Anchor(float magnitude) const {
    return FromBits((Exponent(magnitude) + 23 - mantissa_bits) << 23U);
  }
  constexpr float Nearest(float magnitude) const {
    return (magnitude + Anchor(magnitude)) - Anchor(magnitude);
  }
};

inline constexpr Fp8Format kE4M3 = {.mantissa_bits = 3, .bias = 7, .largest = 448};
inline constexpr Fp8Format kE5M2 = {.mantissa_bits = 2, .bias = 15, .largest = 57344};

// Throws unless the name is "e4m3" or "e5m2".
Fp8Format ParseFp8Format(std::string_view name);

}  // namespace lodrt
