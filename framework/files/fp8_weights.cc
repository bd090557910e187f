#include "framework/files/fp8_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <optional>
#include <set>
#include <span>

#include "framework/ir/narrow_weights.h"
#include "framework/ir/product.h"
#include "framework/runtime/device.h"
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
    if (const Op* op = program.vars[var].producer) {
      std::ranges::copy_if(op->inputs, std::back_inserter(pending),
                           [&](Var input) { return IsLinearIn(program, *op, input); });
    }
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

// Infinity if any element is not finite.
float LargestMagnitude(const TensorStream& tensor) {
  float amax = 0;
  tensor.ForEachPiece<float>([&](std::span<const float> values) {
    for (const float value : values)
      amax = std::isnan(value) ? INFINITY : std::max(amax, std::abs(value));
  });
  return amax;
}

// The scale that takes the largest magnitude to the format's own.
float FittingScale(float amax) {
  return amax == 0 ? 1 : std::min(kE4M3.largest / amax, std::numeric_limits<float>::max());
}

// An outlier, such as the -1e9 of a mask, leaves no range for the other values.
bool LosesMany(const TensorStream& tensor, float scale) {
  const auto is_lost = [&](float value) {
    return value != 0 && kE4M3.Decode(kE4M3.Encode(value * scale)) == 0;
  };
  int64_t lost = 0;
  int64_t nonzero = 0;
  tensor.ForEachPiece<float>([&](std::span<const float> values) {
    lost += std::ranges::count_if(values, is_lost);
    nonzero += std::ssize(values) - std::ranges::count(values, 0.0F);
  });
  return 10 * lost > nonzero;
}

float OnlyElement(const TensorStream& scalar) {
  return *Collect(Cpu(), "an FP8 scale", scalar).data<float>();
}

std::optional<Fp8Weight> Encode(const TensorStream& tensor, float scale) {
  const float factor = 1 / scale;
  if (!(factor > 0 && std::isfinite(kE4M3.largest * factor))) return std::nullopt;
  const auto encode = [tensor, scale](const PieceSink& sink) {
    std::string codes;
    tensor.ForEachPiece<float>([&](std::span<const float> values) {
      codes.resize(values.size());
      std::ranges::transform(values, codes.begin(), [&](float value) {
        return static_cast<char>(kE4M3.Encode(value * scale));
      });
      sink(codes);
    });
  };
  return Fp8Weight{encode, factor};
}

}  // namespace

std::map<std::string, Fp8Weight> EncodeWeights(const Program& program,
                                               const TensorStreams& weights) {
  const std::set<Var> matrices = FindMatrices(program);
  const std::map<Var, Var> cast_scales = FindCastScales(program);
  std::map<std::string, Fp8Weight> encoded;
  for (const StateSpec& spec : program.states) {
    if (!matrices.contains(spec.var) || spec.type.dtype != DType::kFloat32 ||
        spec.type.shape.size() < 2)
      continue;
    const TensorStream& tensor = weights.at(spec.name);
    const float amax = LargestMagnitude(tensor);
    if (!std::isfinite(amax)) continue;
    const auto cast = cast_scales.find(spec.var);
    const auto trained = cast == cast_scales.end() || cast->second == kNoVar
                             ? weights.end()
                             : weights.find(program.Name(cast->second));
    const bool is_cast = trained != weights.end();
    const float scale = is_cast ? OnlyElement(trained->second) : FittingScale(amax);
    if (!is_cast && LosesMany(tensor, scale)) continue;
    if (auto weight = Encode(tensor, scale)) encoded[spec.name] = std::move(*weight);
  }
  return encoded;
}

TensorStream DecodeWeight(const Fp8Weight& weight, const Shape& shape) {
  std::array<float, 256> values{};
  for (size_t code = 0; code < values.size(); ++code)
    values[code] = kE4M3.Decode(static_cast<uint8_t>(code)) * weight.factor;
  const auto decode = [codes = weight.codes, values](const PieceSink& sink) {
    std::vector<float> decoded;
    codes([&](std::string_view piece) {
      decoded.resize(piece.size());
      std::ranges::transform(piece, decoded.begin(),
                             [&](char code) { return values[static_cast<uint8_t>(code)]; });
      sink({reinterpret_cast<const char*>(decoded.data()), decoded.size() * sizeof(float)});
    });
  };
  return {DType::kFloat32, shape, decode};
}

}  // namespace lodrt
