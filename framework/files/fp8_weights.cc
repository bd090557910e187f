#include "framework/files/fp8_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <set>
#include <span>

#include "framework/ir/product.h"
#include "framework/tensor/fp8.h"

namespace lodrt {
namespace {

// The weights of products and the tables of lookups, and the rowless variables that they come from.
std::set<Var> FindMatrices(const Program& program) {
  Vars pending;
  ForEachOp(program.ops, [&](const Op& op) {
    const std::optional<Product> product = AsProduct(program, op);
    if (product && product->kind.form == Product::Form::kLinear) pending.push_back(product->y);
    if (op.Is("conv") || op.Is("sequence_conv")) pending.push_back(op.inputs[1]);
    if (op.Is("embedding")) pending.push_back(op.inputs[0]);
  });
  std::set<Var> found;
  while (!pending.empty()) {
    const Var var = pending.back();
    pending.pop_back();
    if (program.Type(var).has_rows() || !found.insert(var).second) continue;
    if (const Op* op = program.vars[var].producer)
      pending.insert(pending.end(), op->inputs.begin(), op->inputs.end());
  }
  return found;
}

// For each variable that is read: the scale of its E4M3 casts if it has one, and no other reader.
// Otherwise kNoVar.
std::map<Var, Var> FindCastScales(const Program& program) {
  std::map<Var, Var> scales;
  ForEachOp(program.ops, [&](const Op& op) {
    if (op.loop || op.control) return;
    const bool casts = op.Is("fp8_cast") && op.String("format") == "e4m3";
    const Var scale = casts ? op.inputs[1] : kNoVar;
    for (const Var input : op.inputs) {
      Var& known = scales.emplace(input, scale).first->second;
      if (known != scale) known = kNoVar;
    }
  });
  return scales;
}

// The scale that takes the largest magnitude to the format's own.
float FittingScale(std::span<const float> values) {
  float amax = 0;
  for (const float value : values) amax = std::max(amax, std::abs(value));
  return amax == 0 ? 1 : std::min(kE4M3.largest / amax, std::numeric_limits<float>::max());
}

// An outlier, such as the -1e9 of a mask, leaves no range for the other values.
bool LosesMany(std::span<const float> values, float scale) {
  const auto is_lost = [&](float value) {
    return value != 0 && kE4M3.Decode(kE4M3.Encode(value * scale)) == 0;
  };
  return 10 * std::ranges::count_if(values, is_lost) >
         std::ssize(values) - std::ranges::count(values, 0.0F);
}

std::optional<Fp8Weight> Encode(std::span<const float> values, float scale) {
  Fp8Weight weight{{}, 1 / scale};
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }) ||
      !(weight.factor > 0 && std::isfinite(kE4M3.largest * weight.factor)))
    return std::nullopt;
  weight.codes.resize(values.size());
  std::ranges::transform(values, weight.codes.begin(), [&](float value) {
    return static_cast<char>(kE4M3.Encode(value * scale));
  });
  return weight;
}

}  // namespace

std::map<std::string, Fp8Weight> EncodeWeights(const Program& program, const StateDict& weights) {
  const std::set<Var> matrices = FindMatrices(program);
  const std::map<Var, Var> cast_scales = FindCastScales(program);
  std::map<std::string, Fp8Weight> encoded;
  for (const StateSpec& spec : program.states) {
    if (!matrices.contains(spec.var) || spec.type.dtype != DType::kFloat32 ||
        spec.type.shape.size() < 2)
      continue;
    const LoDTensor& tensor = weights.at(spec.name);
    const std::span<const float> values(tensor.data<float>(), tensor.size());
    const auto cast = cast_scales.find(spec.var);
    const auto trained = cast == cast_scales.end() || cast->second == kNoVar
                             ? weights.end()
                             : weights.find(program.Name(cast->second));
    const bool is_cast = trained != weights.end();
    const float scale = is_cast ? *trained->second.data<float>() : FittingScale(values);
    if (!is_cast && LosesMany(values, scale)) continue;
    if (auto weight = Encode(values, scale)) encoded[spec.name] = std::move(*weight);
  }
  return encoded;
}

LoDTensor DecodeWeight(const Fp8Weight& weight, const Shape& shape) {
  std::array<float, 256> values{};
  for (size_t code = 0; code < values.size(); ++code)
    values[code] = kE4M3.Decode(static_cast<uint8_t>(code)) * weight.factor;
  LoDTensor tensor = LoDTensor::OnHost(DType::kFloat32, shape, kRowless);
  std::ranges::transform(weight.codes, tensor.data<float>(),
                         [&](char code) { return values[static_cast<uint8_t>(code)]; });
  return tensor;
}

}  // namespace lodrt
