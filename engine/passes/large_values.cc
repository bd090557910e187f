#include "engine/passes/large_values.h"

#include <algorithm>

#include "engine/row_program/row_program.h"
#include "framework/ir/product.h"

namespace lodrt {
namespace {

constexpr int64_t kMinWidth = 256;

// An outer product is at least this many times as large as its operands.
constexpr int64_t kGrowth = 4;

bool IsMatrix(const VarType& type) {
  return type.depth == 0 && type.width() >= kMinWidth &&
         std::ranges::count_if(type.shape, [](int64_t size) { return size > 1; }) >= 2;
}

// Whether a memory is a matrix that dwarfs the step's inputs, and is not dwarfed by its weights.
bool IsLargeState(const Program& program, const Loop& loop, const VarType& state) {
  const auto is_small = [&](const Loop::Binding& input) {
    return program.Type(input.inner).width() * kGrowth <= state.width();
  };
  const auto has_large_weights = [&](const auto& op) {
    const std::optional<Product> product = AsProduct(program, *op);
    return product && program.Type(product->y).width() > kGrowth * state.width();
  };
  return IsMatrix(state) && std::ranges::all_of(loop.step_inputs, is_small) &&
         std::ranges::none_of(loop.ops, has_large_weights);
}

bool IsOuterProduct(const Program& program, const Op& op) {
  const VarType& out = program.Type(op.outputs[0]);
  if ((!IsElementwise(op) && !op.Is("matmul")) || !IsMatrix(out)) return false;
  return std::ranges::all_of(op.inputs, [&](Var var) {
    return !program.Type(var).has_rows() || program.Type(var).width() * kGrowth <= out.width();
  });
}

}  // namespace

LargeValues::LargeValues(const Program& program, const Loop& loop) : program_(program) {
  if (loop.memories.empty()) return;
  for (const auto& op : loop.ops) {
    const VarType& out = program.Type(op->outputs[0]);
    if (IsOuterProduct(program, *op) && out.width() > NumElements(shape_)) shape_ = out.shape;
  }
  // A gradient's inputs hold the saved states, so it goes by its forward loop.
  const Loop& forward = loop.gradient_of != nullptr ? *loop.gradient_of : loop;
  for (const Loop::Memory& memory : forward.memories) {
    const VarType& state = program.Type(memory.inner);
    if (state.width() > NumElements(shape_) && IsLargeState(program, forward, state))
      shape_ = state.shape;
  }
}

bool LargeValues::Has(Var var) const {
  const VarType& type = program_.Type(var);
  return !shape_.empty() && type.is_tensor() && type.depth == 0 && type.width() >= kMinWidth &&
         type.width() * kGrowth > NumElements(shape_);
}

bool LargeValues::HasAny(const Vars& vars) const {
  return std::ranges::any_of(vars, [&](Var var) { return Has(var); });
}

}  // namespace lodrt
