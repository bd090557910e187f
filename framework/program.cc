#include "framework/program.h"

#include <fmt/format.h>

#include <set>

#include "framework/op_registry.h"

namespace lodrt {

std::string VarType::ToString() const {
  if (kind == VarKind::kRankTable) return fmt::format("a rank table of level {}", depth);
  if (kind == VarKind::kUpdate) return "an update";
  const char* form = kind == VarKind::kSparseRows ? "sparse gradient"
                     : has_rows()                 ? "rows"
                                                  : "rowless tensor";
  std::string text = fmt::format("{} {} of shape {}", DTypeName(dtype), form, FormatShape(shape));
  if (depth <= 0) return text;
  return fmt::format("{} under {} LoD level{}", text, depth, depth > 1 ? "s" : "");
}

const std::string& Op::type() const { return def->type; }

int64_t Op::Int(std::string_view name) const { return std::get<int64_t>(attrs.find(name)->second); }

double Op::Float(std::string_view name) const { return std::get<double>(attrs.find(name)->second); }

const std::string& Op::String(std::string_view name) const {
  return std::get<std::string>(attrs.find(name)->second);
}

const std::vector<int64_t>& Op::Ints(std::string_view name) const {
  return std::get<std::vector<int64_t>>(attrs.find(name)->second);
}

void ForEachOp(const Ops& ops, const std::function<void(const Op&)>& visit) {
  for (const auto& op : ops) {
    visit(*op);
    if (op->loop) ForEachOp(op->loop->ops, visit);
  }
}

void ListLoopOperands(const Program& program, Op& op) {
  const Loop& loop = *op.loop;
  op.inputs = {loop.table};
  op.outputs.clear();
  for (const auto& input : loop.step_inputs) op.inputs.push_back(input.outer);
  for (const auto& input : loop.static_inputs) op.inputs.push_back(input.outer);
  for (const auto& memory : loop.memories) {
    op.inputs.push_back(memory.initial);
    op.outputs.push_back(memory.final);
  }
  for (const auto& output : loop.stacked) op.outputs.push_back(output.outer);
  for (const auto& sum : loop.sums) op.outputs.push_back(sum.outer);

  std::set<Var> seen;
  for (const auto& inner : loop.ops) {
    for (const Var var : inner->inputs) {
      if (program.vars[var].block == kRootBlock && seen.insert(var).second)
        op.inputs.push_back(var);
    }
  }
}

}  // namespace lodrt
