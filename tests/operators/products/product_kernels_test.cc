// Holds every product kernel that this CPU has to plain loops, and to the portable kernel.

#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <random>

#include "framework/runtime/device.h"
#include "operators/products/narrow_packing.h"
#include "operators/products/narrow_units.h"
#include "platform/cpu_features.h"

// The imitations pass wide vectors, but only to each other.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace lodrt {
namespace {

using Floats = std::vector<float>;

// The tiles and codes of x86's dot products, with the instruction itself as a plain loop. So all
// else about those kernels is checked on any CPU.
struct ImitatedVnni : Int8Unit<16, 128> {
  static constexpr int kRows = 6;
  static constexpr int kSums = 24;

  static const uint8_t* Broadcast(const uint8_t* codes) { return codes; }
  static Ints Dot(Ints sums, const uint8_t* terms, Ints weights) {
    for (int lane = 0; lane < kLanes; ++lane) {
      uint32_t sum = sums[lane];
      for (int i = 0; i < 4; ++i) sum += terms[i] * static_cast<int8_t>(weights[lane] >> 8 * i);
      sums[lane] = static_cast<int32_t>(sum);
    }
    return sums;
  }
};

struct ImitatedBf16 : Bf16Unit<16, uint16_t> {
  static constexpr int kRows = 6;
  static constexpr int kSums = 24;

  static const uint16_t* Broadcast(const uint16_t* codes) { return codes; }
  static Sum Dot(Sum sums, const uint16_t* terms, Ints weights) {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (const int i : {1, 0})
        sums[lane] += FromBf16(terms[i]) * FromBf16(static_cast<uint16_t>(weights[lane] >> 16 * i));
    }
    return sums;
  }
};

#include "operators/products/narrow_tiles-inl.h"

std::vector<NarrowKernel> KernelsOf(Precision precision) {
  std::vector<NarrowKernel> kernels = NarrowKernels();
  kernels.push_back({Precision::kInt8, "imitated VNNI", 0, false, Multiply<ImitatedVnni>});
  kernels.push_back({Precision::kBf16, "imitated BF16", 0, false, Multiply<ImitatedBf16>});
  std::erase_if(kernels, [&](const NarrowKernel& kernel) { return kernel.precision != precision; });
  return kernels;
}

const NarrowKernel& Portable(Precision precision) {
  return NarrowKernelFor(precision, SimdTargets().back().id);
}

struct Case {
  int64_t m, k, n;
  Floats x = Floats(m * k), weights = Floats(k * n), start = Floats(m * n);

  // The result has a gap after each row, which must stay as it was.
  Floats Run(void (*multiply)(const PackedProduct&), const LoDTensor& packed, int64_t first = 0,
             int64_t rows = -1) const {
    constexpr float kGap = 1234.5;
    rows = rows < 0 ? m : rows;
    Floats spaced(rows * (n + 1), kGap);
    multiply({spaced.data(), start.empty() ? nullptr : start.data() + first * n,
              x.data() + first * k, packed.data<float>(), rows, k, n, n + 1, n});
    Floats result;
    for (const float* row = spaced.data(); row != spaced.data() + spaced.size(); row += n + 1) {
      result.insert(result.end(), row, row + n);
      EXPECT_EQ(row[n], kGap);
    }
    return result;
  }

  LoDTensor Packed(Precision precision) const {
    LoDTensor packed =
        Cpu().Empty(DType::kFloat32, {NumPanels(n), PanelStride(k, precision)}, kRowless);
    const LoDTensor matrix(DType::kFloat32, {k, n}, kRowless, {}, Borrow(weights.data()));
    if (precision != Precision::kFloat32)
      PackNarrow(packed.data<float>(), Narrow(StreamOf(Cpu(), matrix), precision, 1));
    return packed;
  }

  Floats Run(const NarrowKernel& kernel) const {
    return Run(kernel.multiply, Packed(kernel.precision));
  }
};

// Around the sizes of a word, a panel, a tile and a block.
std::vector<Case> OddCases(const std::function<float(std::mt19937&)>& draw) {
  std::vector<Case> cases = {{97, 5, 17}, {7, 261, 150}, {2, 1, 1}, {1, 33, 273}};
  for (int64_t m = 1; m <= 13; ++m) cases.push_back({m, 2 * m + m % 2 + m / 7, 151 - 9 * m});
  std::mt19937 random(7);
  for (Case& c : cases) {
    if (c.m % 3 == 0) c.start.clear();
    for (Floats* values : {&c.x, &c.weights, &c.start})
      std::ranges::generate(*values, [&] { return draw(random); });
  }
  return cases;
}

float Ordinary(std::mt19937& random) {
  return std::uniform_real_distribution<float>(-2, 2)(random);
}

// Nearly all codes are 127 or -127, where a sum in 16 bits would saturate.
float FullScale(std::mt19937& random) { return random() % 4 == 0 ? -3.0F : 3.0F; }

float Extreme(std::mt19937& random) {
  constexpr float kValues[] = {0, -0.0F, 1e-44F, 1e-38F, -1e-30F, 1, -1e15F, 1e30F, 3.4e38F};
  if (random() % 400 == 0) return random() % 2 == 0 ? NAN : -INFINITY;
  return kValues[random() % (random() % 20 == 0 ? 9 : 6)];
}

bool SameBits(const Floats& a, const Floats& b) {
  return std::ranges::equal(a, b, [](float x, float y) {
    return std::bit_cast<int32_t>(x) == std::bit_cast<int32_t>(y) ||
           (std::isnan(x) && std::isnan(y));
  });
}

// `error` bounds what rounding does to one term, given its two factors.
void ExpectNearExact(const Case& c, const Floats& result, const auto& error) {
  for (int64_t i = 0; i < c.m * c.n; ++i) {
    double exact = c.start.empty() ? 0 : c.start[i];
    double bound = 1e-6;
    for (int64_t term = 0; term < c.k; ++term) {
      const double x = c.x[i / c.n * c.k + term];
      const double weight = c.weights[term * c.n + i % c.n];
      exact += x * weight;
      bound += error(std::abs(x), std::abs(weight)) + 1e-7 * std::abs(exact);
    }
    ASSERT_NEAR(result[i], exact, bound) << c.m << " x " << c.k << " x " << c.n << " at " << i;
  }
}

TEST(ProductKernels, Float32IsRightOnEveryTarget) {
  for (const SimdTarget& target : SimdTargets()) {
    SCOPED_TRACE(target.name);
    const ProductKernels kernels = ProductKernelsFor(target.id);
    for (const Case& c : OddCases(Ordinary)) {
      const LoDTensor packed = c.Packed(Precision::kFloat32);
      kernels.pack(packed.data<float>(), c.weights.data(), c.k, c.n, c.n, 1);
      ExpectNearExact(c, c.Run(kernels.multiply, packed),
                      [](double x, double weight) { return 1e-7 * x * weight; });
    }
  }
}

TEST(ProductKernels, NarrowOnesAreWithinTheirRounding) {
  for (const Case& c : OddCases(Ordinary)) {
    constexpr double kHalfStep = 1.001 / 127;
    ExpectNearExact(c, c.Run(Portable(Precision::kInt8)),
                    [](double x, double weight) { return kHalfStep * (x + weight + kHalfStep); });
    ExpectNearExact(c, c.Run(Portable(Precision::kBf16)),
                    [](double x, double weight) { return x * weight / 127; });
  }
}

TEST(ProductKernels, AllInt8KernelsGiveThePortableBits) {
  for (const auto draw : {Ordinary, FullScale, Extreme}) {
    for (const Case& c : OddCases(draw)) {
      const Floats portable = c.Run(Portable(Precision::kInt8));
      for (const NarrowKernel& kernel : KernelsOf(Precision::kInt8))
        EXPECT_TRUE(SameBits(c.Run(kernel), portable)) << kernel.name << ", m = " << c.m;
    }
  }
}

// The instruction takes denormal numbers as zeros, and kernels differ in where they overflow.
TEST(ProductKernels, AllBf16KernelsAgreeWithThePortableOne) {
  for (const auto draw : {Ordinary, FullScale, Extreme}) {
    for (const Case& c : OddCases(draw)) {
      const Floats portable = c.Run(Portable(Precision::kBf16));
      Case sizes = c;
      for (Floats* values : {&sizes.x, &sizes.weights, &sizes.start})
        for (float& value : *values) value = std::max(std::abs(value), 1e-30F);
      const Floats magnitudes = sizes.Run(Portable(Precision::kBf16));
      for (const NarrowKernel& kernel : KernelsOf(Precision::kBf16)) {
        const Floats result = c.Run(kernel);
        for (size_t i = 0; i < result.size(); ++i) {
          if (std::isnan(magnitudes[i])) {
            ASSERT_TRUE(std::isnan(result[i])) << kernel.name;
          } else if (std::isfinite(magnitudes[i])) {
            ASSERT_NEAR(result[i], portable[i], 1e-6 * magnitudes[i] + 1e-35) << kernel.name;
          }
        }
      }
    }
  }
}

TEST(ProductKernels, ANarrowRowGivesTheSameBitsAlone) {
  for (const Precision precision : {Precision::kInt8, Precision::kBf16}) {
    Case c = OddCases(Ordinary).back();
    std::fill_n(c.x.begin(), c.k, 0.0F);  // Alone, a row of zeros takes a shorter way.
    c.x[c.k] = NAN;
    c.weights[0] = INFINITY;
    const LoDTensor packed = c.Packed(precision);
    for (const NarrowKernel& kernel : KernelsOf(precision)) {
      const Floats all = c.Run(kernel);
      for (int64_t row = 0; row < c.m; ++row) {
        const Floats within(all.begin() + row * c.n, all.begin() + (row + 1) * c.n);
        EXPECT_TRUE(SameBits(c.Run(kernel.multiply, packed, row, 1), within)) << kernel.name;
        EXPECT_EQ(std::ranges::count_if(within, [](float y) { return std::isnan(y); }),
                  row == 1 ? c.n : 1);
      }
    }
  }
}

TEST(ProductKernels, TheLongestInt8SumDoesNotOverflow) {
  Case c{1, 1 << 17, 2};
  ASSERT_TRUE(IsWorthNarrowing(c.k, 32) && !IsWorthNarrowing(c.k + 1, 32));
  std::ranges::fill(c.x, 127);
  for (size_t i = 0; i < c.weights.size(); ++i) c.weights[i] = i % 2 == 0 ? 127 : -127;
  const LoDTensor packed = c.Packed(Precision::kInt8);
  constexpr float kSum = 127.0F * 127 * (1 << 17);
  for (const NarrowKernel& kernel : KernelsOf(Precision::kInt8))
    EXPECT_EQ(c.Run(kernel.multiply, packed), (Floats{kSum, -kSum})) << kernel.name;
}

TEST(ProductKernels, TheFlagSimdLimitsTheChoice) {
  std::cout << "The first int8 kernel is " << NarrowKernels().front().name << ".\n";
  for (const Precision precision : {Precision::kInt8, Precision::kBf16}) {
    EXPECT_EQ(Portable(precision).name, "portable code");
    EXPECT_EQ(NarrowKernelFor(precision, SimdTargets().front().id).name,
              KernelsOf(precision).front().name);
  }
}

}  // namespace
}  // namespace lodrt
