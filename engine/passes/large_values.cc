#include "engine/passes/large_values.h"

#include <algorithm>

#include "engine/row_program/row_program.h"

namespace lodrt {
namespace {

constexpr int64_t kMinWidth = 256;

// An outer product is at least this many times as large as its operands.
constexpr int64_t kGrowth = 4;

bool IsOuterProduct(const Program& program, const Op& op) {
  const VarType& out = program.Type(op.outputs[0]);
  if ((!IsElementwise(op) && !op.Is("matmul")) || out.depth != 0 || out.width() < kMinWidth ||
      std::ranges::count_if(out.shape, [](int64_t size) { return size > 1; }) < 2) {
    return false;
  }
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
