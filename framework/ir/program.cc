#include "framework/ir/program.h"

#include <fmt/format.h>

#include <set>

#include "framework/ir/op_registry.h"

namespace lodrt {

std::string VarType::ToString() const {
  if (kind == VarKind::kRankTable) return fmt::format("a rank table of level {}", depth);
  if (kind == VarKind::kUpdate) return "an update";
  if (kind == VarKind::kArray) return "an array of " + Element().ToString();
  const char* form = kind == VarKind::kSparseRows ? "sparse gradient"
                     : has_rows()                 ? "rows"
                                                  : "rowless tensor";
  std::string text = fmt::format("{} {} of shape {}", DTypeName(dtype), form, FormatShape(shape));
  if (depth <= 0) return text;
  return fmt::format("{} under {} LoD level{}", text, depth, depth > 1 ? "s" : "");
}

const std::string& Op::type() const { return def->type; }

bool Op::Is(std::string_view type) const { return def == &FindOp(type); }

std::vector<Ops*> Op::Blocks() const {
  std::vector<Ops*> blocks;
  if (loop) blocks.push_back(&loop->ops);
  if (control) {
    for (Control::Block& block : control->blocks) blocks.push_back(&block.ops);
  }
  return blocks;
}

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
    for (const Ops* block : op->Blocks()) ForEachOp(*block, visit);
  }
}

Vars Captures(const Control& control) {
  Vars captures;
  std::set<Var> known;
  const auto read = [&](const Vars& vars) {
    for (const Var var : vars) {
      if (known.insert(var).second) captures.push_back(var);
    }
  };
  for (const Control::Block& block : control.blocks) {
    known.insert(block.arguments.begin(), block.arguments.end());
    for (const auto& op : block.ops) {
      read(op->inputs);
      known.insert(op->outputs.begin(), op->outputs.end());
    }
    read(block.results);
  }
  return captures;
}

std::map<Var, ControlSources> Sources(const Op& op) {
  const Control& control = *op.control;
  const Control::Block& first = control.blocks.front();
  std::map<Var, ControlSources> sources;
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (control.is_while()) {
      sources[first.arguments[i]] = {{control.initial[i], first.results[i]}, {}};
      sources[op.outputs[i]] = {{first.arguments[i]}, {control.predicate, first.results.back()}};
    } else {
      sources[op.outputs[i]] = {{first.results[i], control.blocks[1].results[i]},
                                {control.predicate}};
    }
  }
  return sources;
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
      if (program.IsShared(var) && seen.insert(var).second) op.inputs.push_back(var);
    }
  }
}

}  // namespace lodrt
