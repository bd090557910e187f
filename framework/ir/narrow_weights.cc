#include "framework/ir/narrow_weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "framework/ir/op_registry.h"
#include "framework/ir/product.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

constexpr int64_t kLeastSide = 32;
constexpr int64_t kLeastElements = 4096;

// So many products of two int8 codes cannot overflow their 32-bit sum.
constexpr int64_t kMostTerms = int64_t{1} << 17;

// In a narrower row, the scale would take much of what the codes save.
constexpr int64_t kLeastTableWidth = 16;

// A rowless variable, and the axis along which it is scaled.
using Scaled = std::pair<Var, int64_t>;

bool IsMatrix(const VarType& type) {
  return type.dtype == DType::kFloat32 &&
         std::ranges::count_if(type.shape, [](int64_t size) { return size > 1; }) >= 2;
}

// The axis of `input` that becomes `axis` of the output. After a reshape that is a guess, and a
// wrong one only costs a second rounding.
int64_t AxisBefore(const Program& program, const Op& op, Var input, int64_t axis) {
  if (op.Is("transpose")) return op.Ints("axes")[axis];
  const int64_t rank = std::ssize(program.Type(input).shape);
  return axis == 0 || rank == std::ssize(program.Type(op.outputs[0]).shape) ? axis : rank - 1;
}

enum class Paths { kAll, kLinear };

// The matrices among the state that these variables are computed from. Where several lead to one,
// the last of them decides its axis.
std::map<std::string, int64_t> SourceMatrices(const Program& program, std::vector<Scaled> pending,
                                              Paths paths) {
  std::map<std::string, int64_t> matrices;
  std::set<Var> seen;
  while (!pending.empty()) {
    const auto [var, axis] = pending.back();
    pending.pop_back();
    const VarInfo& info = program.vars[var];
    if (info.type.has_rows() || info.type.shape.empty() || !seen.insert(var).second) continue;
    if (info.producer == nullptr) {
      if (info.block == kRootBlock && IsMatrix(info.type)) matrices[info.name] = axis;
      continue;
    }
    for (const Var input : info.producer->inputs) {
      if (paths == Paths::kLinear && !IsLinearIn(program, *info.producer, input)) continue;
      const int64_t last = std::ssize(program.Type(input).shape) - 1;
      pending.emplace_back(input, std::min(last, AxisBefore(program, *info.producer, input, axis)));
    }
  }
  return matrices;
}

// What `op` multiplies by or looks up, if that is worth narrowing.
std::optional<Scaled> WeightsOf(const Program& program, const Op& op) {
  if (op.Is("embedding")) {
    const VarType& table = program.Type(op.inputs[0]);
    if (table.width() < kLeastElements || table.width() / table.shape[0] < kLeastTableWidth)
      return std::nullopt;
    return Scaled{op.inputs[0], 0};
  }
  if (op.Is("conv") || op.Is("sequence_conv") || op.Is("sequence_conv_like")) {
    const Shape& weights = program.Type(op.inputs[1]).shape;
    if (!AreFiltersWorthNarrowing(weights, op.Int("groups"))) return std::nullopt;
    return Scaled{op.inputs[1], std::ssize(weights) - 1};
  }
  const std::optional<Product> product = AsProduct(program, op);
  if (!product || !product->IsPlain(Product::Form::kLinear)) return std::nullopt;
  const Shape& shape = program.Type(product->y).shape;
  if (!IsWorthNarrowing(shape[product->input_axis()], shape[product->output_axis()]))
    return std::nullopt;
  return Scaled{product->y, product->output_axis()};
}

[[noreturn]] void FailOnName(const NarrowWeights& narrow, const std::string& name) {
  constexpr size_t kShown = 8;
  std::vector<std::string> names;
  for (const auto& [weight, axis] : narrow.axes) {
    if (names.size() < kShown) names.push_back(Quote(weight));
  }
  if (narrow.axes.size() > kShown) names.emplace_back("and more");
  Fail(ErrorKind::kValue,
       "keep_float32 has {}, but the model has no weight or layer of that name.{}", Quote(name),
       names.empty() ? "" : fmt::format(" Those to round are {}.", fmt::join(names, ", ")));
}

}  // namespace

bool IsLinearIn(const Program& program, const Op& op, Var input) {
  if (op.Is("div")) return input != op.inputs[1];
  return op.def->moves != nullptr || AsProduct(program, op) || op.Is("mul") || op.Is("add") ||
         op.Is("sub") || op.Is("neg") || op.Is("fp8_cast");
}

bool IsWorthNarrowing(int64_t k, int64_t n) {
  return k >= kLeastSide && k <= kMostTerms && n >= kLeastSide && k * n >= kLeastElements;
}

bool AreFiltersWorthNarrowing(const Shape& weights, int64_t groups) {
  return IsWorthNarrowing(NumElements(weights) / weights.back(), weights.back() / groups);
}

NarrowWeights ChooseNarrowWeights(const Program& program, Precision precision) {
  if (precision == Precision::kFloat32) return {};
  std::vector<Scaled> read;
  ForEachOp(program.ops, [&](const Op& op) {
    const std::optional<Scaled> weights = WeightsOf(program, op);
    if (weights && program.Type(weights->first).dtype == DType::kFloat32) read.push_back(*weights);
  });
  return {precision, SourceMatrices(program, std::move(read), Paths::kLinear)};
}

void KeepInFloat32(NarrowWeights& narrow, const Program& program,
                   const std::vector<std::string>& names) {
  std::vector<std::string> kept;
  for (const std::string& name : names) {
    const size_t before = kept.size();
    for (const StateSpec& state : program.states) {
      if (narrow.axes.contains(name) ? state.name == name
                                     : (state.name + ".").starts_with(name + "."))
        kept.push_back(state.name);
    }
    if (kept.size() == before) FailOnName(narrow, name);
  }
  for (const std::string& name : kept) narrow.axes.erase(name);
}

bool IsMadeOf(const NarrowWeights& narrow, const Program& program, Var var) {
  const auto sources = SourceMatrices(program, {{var, 0}}, Paths::kAll);
  return !sources.empty() && std::ranges::all_of(sources, [&](const auto& source) {
    return narrow.axes.contains(source.first);
  });
}

}  // namespace lodrt
