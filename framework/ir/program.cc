#include "framework/ir/program.h"

#include <fmt/format.h>

#include <set>

#include "framework/ir/op_registry.h"

namespace lodrt {

std::string VarType::ToString() const {
  if (kind == VarKind::kRankTable) return fmt::format("a rank table of level {}", depth);
  if (kind == VarKind::kUpdate) return "an update";
  if (kind == VarKind::kTapeLayout) return "the layout of a loop's tapes";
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
  if (loop && loop->schedule.replayed) blocks = loop->schedule.replayed->Blocks();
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

bool Program::IsVisible(Var var, int block) const {
  if (var < 0 || var >= std::ssize(vars)) return false;
  bool leaves_step = false;
  for (; block != vars[var].block; block = blocks[block].parent) {
    if (block == kRootBlock) return false;
    leaves_step |= blocks[block].is_step;
  }
  return !leaves_step || IsShared(var);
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

Vars InputsOf(const Program& program, const Loop& loop) {
  Vars inputs = {loop.table};
  for (const auto& input : loop.step_inputs) inputs.push_back(input.outer);
  if (const Op* replayed = loop.schedule.replayed.get()) {
    std::erase_if(inputs, [&](Var var) { return program.vars[var].producer == replayed; });
    inputs.insert(inputs.end(), replayed->inputs.begin(), replayed->inputs.end());
  }
  for (const auto& input : loop.static_inputs) inputs.push_back(input.outer);
  for (const auto& memory : loop.memories) inputs.push_back(memory.initial);
  if (loop.schedule.tape_role == LoopSchedule::TapeRole::kReads)
    inputs.push_back(loop.schedule.tape_layout);

  std::set<Var> seen;
  for (const auto& inner : loop.ops) {
    for (const Var var : inner->inputs) {
      if (program.IsShared(var) && seen.insert(var).second) inputs.push_back(var);
    }
  }
  return inputs;
}

Vars OutputsOf(const Loop& loop) {
  Vars outputs;
  for (const auto& memory : loop.memories) outputs.push_back(memory.final);
  for (const auto& output : loop.stacked) outputs.push_back(output.outer);
  for (const auto& sum : loop.sums) outputs.push_back(sum.outer);
  if (loop.schedule.tape_role == LoopSchedule::TapeRole::kWrites)
    outputs.push_back(loop.schedule.tape_layout);
  return outputs;
}

Vars InputsOf(const Control& control) {
  Vars inputs = Captures(control);
  inputs.push_back(control.predicate);
  inputs.insert(inputs.end(), control.initial.begin(), control.initial.end());
  return inputs;
}

std::vector<SavedValue> SavedValues(const Loop& gradient) {
  const Loop* forward = gradient.gradient_of;
  // The values of a loop within a step reach its gradient through the two loops around them.
  if (forward == nullptr || forward->table != gradient.table) return {};
  std::map<Var, size_t> inputs;
  for (size_t i = 0; i < gradient.step_inputs.size(); ++i)
    inputs[gradient.step_inputs[i].outer] = i;
  std::vector<SavedValue> saved;
  for (size_t i = 0; i < forward->stacked.size(); ++i) {
    const auto input = inputs.find(forward->stacked[i].outer);
    if (input != inputs.end()) saved.push_back({i, input->second});
  }
  return saved;
}

}  // namespace lodrt
