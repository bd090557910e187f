#include "framework/runtime/initializer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "framework/tensor/philox.h"

namespace lodrt {
namespace {

// In (0, 1).
double Uniform(uint32_t bits) { return (bits + 0.5) * 0x1p-32; }

double Draw(const Initializer& start, uint64_t key, int64_t index) {
  if (start.kind == Initializer::Kind::kConstant) return start.first;
  const auto bits = Philox(key, index, 0);
  if (start.kind == Initializer::Kind::kUniform) {
    return start.first + (start.second - start.first) * Uniform(bits[0]);
  }
  const double radius = std::sqrt(-2 * std::log(Uniform(bits[0])));
  return start.first + start.second * radius * std::cos(2 * std::numbers::pi * Uniform(bits[1]));
}

}  // namespace

LoDTensor InitialValue(const StateSpec& spec, int64_t seed) {
  LoDTensor tensor = LoDTensor::OnHost(spec.type.dtype, spec.type.shape, kRowless);
  if (spec.initializer.kind == Initializer::Kind::kValues) {
    std::ranges::copy(*spec.initializer.values, tensor.data<char>());
    return tensor;
  }
  auto key = static_cast<uint64_t>(seed);
  for (const char letter : spec.name) key = DeriveKey(key, static_cast<unsigned char>(letter));
  VisitDType(tensor.dtype(), [&]<typename T>() {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tensor.data<T>()[i] = static_cast<T>(Draw(spec.initializer, key, i));
    }
  });
  return tensor;
}

}  // namespace lodrt
