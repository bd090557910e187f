#include "fluid/data_flow.h"

#include <algorithm>

namespace lodrt::fluid {
namespace {

Names AllOf(const Slots& slots) {
  Names all;
  for (const auto& [slot, names] : slots) all.insert(all.end(), names.begin(), names.end());
  return all;
}

Names Both(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void Walk(const ProgramDesc& program, const OpDesc& op,
          const std::function<void(const OpDesc&)>& visit) {
  visit(op);
  if (!HoldsBlock(op)) return;
  for (const OpDesc& inner : program[op.Int(kSubBlock)].ops) Walk(program, inner, visit);
}

Names Reads(const OpDesc& op) {
  if (!HoldsBlock(op)) return AllOf(op.inputs);
  if (op.type == "while") return op.Inputs("Condition");
  if (op.type == "recurrent") return Both(op.Inputs("inputs"), op.Inputs("initial_states"));
  if (!op.Has("Cond")) return op.Inputs("X");  // Up to release 0.15.
  return op.Inputs(op.Flag("is_scalar_condition") ? "Cond" : "Input");
}

Names Writes(const OpDesc& op) {
  if (op.type == "recurrent") return Both(op.Outputs("outputs"), op.Strings("ex_states"));
  return HoldsBlock(op) ? Names() : AllOf(op.outputs);
}

NameSet WrittenWithin(const ProgramDesc& program, const OpDesc& op) {
  NameSet written;
  Walk(program, op, [&](const OpDesc& each) {
    for (std::string& name : Writes(each)) written.insert(std::move(name));
  });
  return written;
}

OpList Needed(const ProgramDesc& program, const Names& fetches) {
  NameSet wanted(fetches.begin(), fetches.end());
  const auto is_wanted = [&](const std::string& name) { return wanted.contains(name); };
  OpList needed;
  for (auto op = program[0].ops.rbegin(); op != program[0].ops.rend(); ++op) {
    if (op->type == "feed" || std::ranges::none_of(WrittenWithin(program, *op), is_wanted))
      continue;
    needed.push_back(&*op);
    Walk(program, *op, [&](const OpDesc& each) {
      for (std::string& name : Reads(each)) wanted.insert(std::move(name));
    });
  }
  std::ranges::reverse(needed);
  return needed;
}

Names ReadFirst(const ProgramDesc& program, const OpList& ops, const Names& fetches) {
  NameSet seen;
  Names first;
  const auto read = [&](const Names& names) {
    for (const std::string& name : names) {
      if (seen.insert(name).second) first.push_back(name);
    }
  };
  for (const OpDesc* op : ops) {
    Walk(program, *op, [&](const OpDesc& each) {
      read(Reads(each));
      for (std::string& name : Writes(each)) seen.insert(std::move(name));
    });
  }
  read(fetches);
  return first;
}

}  // namespace lodrt::fluid
