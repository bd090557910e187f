#include "framework/ir/time_dependence.h"

#include <algorithm>

#include "framework/ir/op_registry.h"

namespace lodrt {
namespace {

using Kind = TimeDependence::Kind;

struct Rule {
  std::function<TimeDependence(const Program&, const Op&)> apply;
  int levels;
};

// Never destroyed, as the registry of operators is not.
std::map<std::string, Rule, std::less<>>& Rules() {
  static auto* const rules = new std::map<std::string, Rule, std::less<>>;
  return *rules;
}

bool ReadsSequences(const Program& program, const Op& op) {
  return std::ranges::any_of(op.inputs, [&](Var var) {
    return program.Type(var).depth > 0 || !program.Type(var).is_tensor();
  });
}

Kind OfLoop(const Program& program, const Loop& loop) {
  if (!loop.sums.empty()) return Kind::kWhole;
  if (program.Type(loop.table).depth > 0) return Kind::kNone;
  if (loop.memories.empty()) return Kind::kNone;
  return loop.reverse ? Kind::kBackwards : Kind::kRecurrent;
}

// Blocks that take their sequences entry by entry do so as a whole.
Kind OfControl(const Program& program, const Control& control) {
  for (const Control::Block& block : control.blocks) {
    for (const auto& op : block.ops) {
      if (!ReadsSequences(program, *op)) continue;
      if (op->loop || DependenceOnTime(program, *op).kind != Kind::kNone) return Kind::kWhole;
    }
  }
  return Kind::kNone;
}

}  // namespace

int64_t Reach::Ready(int64_t inputs) const {
  const int64_t room = inputs * upsampling - 1 - last;
  return inputs < least || room < 0 ? 0 : room / stride + 1;
}

TimeDependence DependenceOnTime(const Program& program, const Op& op) {
  if (op.loop) return OfLoop(program, *op.loop);
  if (op.control) return OfControl(program, *op.control);
  if (op.def->op_class == OpClass::kRowWise) return Kind::kNone;
  const auto rule = Rules().find(op.type());
  const bool has_rule = rule != Rules().end();
  if (op.attrs.contains("level") && op.Int("level") >= (has_rule ? rule->second.levels : 1))
    return Kind::kNone;
  if (has_rule) return rule->second.apply(program, op);
  return op.attrs.contains("level") ? Kind::kWhole : Kind::kUnknown;
}

bool DefineTimeDependence(const std::string& type,
                          TimeDependence (*rule)(const Program& program, const Op& op),
                          int levels) {
  Rules()[type] = {rule, levels};
  return true;
}

bool DefineTimeDependence(const std::string& type, Kind kind, int levels) {
  Rules()[type] = {[kind](const Program& /*program*/, const Op& /*op*/) { return kind; }, levels};
  return true;
}

TimeDependence OfInnermostSequences(const Program& program, const Op& op) {
  const auto is_nested = [&](Var var) { return program.Type(var).depth > 1; };
  return std::ranges::any_of(op.inputs, is_nested) ? Kind::kNone : Kind::kWhole;
}

TimeDependence AlongRows(const Program& program, const Op& op, const Reach& reach) {
  return program.Type(op.inputs[0]).depth == 1 ? TimeDependence(reach) : Kind::kWhole;
}

}  // namespace lodrt
