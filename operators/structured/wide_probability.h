#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "operators/primitives/portable.h"

namespace lodrt {

// fraction * 2^exponent. It has the range of a logarithm, so a product over any number of frames
// neither underflows nor overflows, but adding two takes no exp and no log. The exponent is a whole
// number, or minus infinity for zero. NaN stays NaN.
struct WideProbability {
  double fraction;
  double exponent;

  static LODRT_PORTABLE WideProbability Zero() { return {0, kNever}; }
  static LODRT_PORTABLE WideProbability One() { return {1, 0}; }

  static LODRT_PORTABLE WideProbability FromLog(double log) {
    const double bits = log * (1 / kLn2);
    if (bits == kNever) return Zero();
    const double whole = std::rint(bits);
    return {std::exp2(bits - whole), whole};
  }

  LODRT_PORTABLE bool IsZero() const { return Log() == kNever; }
  LODRT_PORTABLE double Log() const { return exponent * kLn2 + std::log(fraction); }

  // As a share of `whole`, which is no smaller.
  LODRT_PORTABLE double Over(WideProbability whole) const {
    return fraction * PowerOfTwo(exponent - whole.exponent) / whole.fraction;
  }

  friend LODRT_PORTABLE WideProbability operator+(WideProbability a, WideProbability b) {
    const double top = a.exponent > b.exponent ? a.exponent : b.exponent;
    return {a.fraction * PowerOfTwo(a.exponent - top) + b.fraction * PowerOfTwo(b.exponent - top),
            top};
  }

  // The result's fraction is back between 1 and 2.
  friend LODRT_PORTABLE WideProbability operator*(WideProbability a, WideProbability b) {
    const double product = a.fraction * b.fraction;
    uint64_t bits = 0;
    std::memcpy(&bits, &product, sizeof(bits));
    const int64_t shift = static_cast<int64_t>(bits >> kFractionBits & 0x7FFU) - kBias;
    return {product * WithExponent(shift > kLimit ? 0 : -shift),
            a.exponent + b.exponent + static_cast<double>(shift)};
  }

 private:
  static constexpr double kNever = -std::numeric_limits<double>::infinity();
  static constexpr double kLn2 = 0.693147180559945309417;
  static constexpr unsigned kFractionBits = 52;
  static constexpr int64_t kBias = 1023;
  static constexpr int64_t kLimit = 1000;

  static LODRT_PORTABLE double WithExponent(int64_t n) {
    const uint64_t bits = static_cast<uint64_t>(n + kBias) << kFractionBits;
    double power = 0;
    std::memcpy(&power, &bits, sizeof(power));
    return power;
  }

  // 0 for a very low `n`, and for the NaN that the exponents of two zeros differ by.
  static LODRT_PORTABLE double PowerOfTwo(double n) {
    const double raised = n > -kBias ? n : -kBias;
    return WithExponent(static_cast<int64_t>(raised < kLimit ? raised : kLimit));
  }
};

}  // namespace lodrt
