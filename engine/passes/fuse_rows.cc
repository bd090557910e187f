// The pass that replaces each run of row-wise float32 operators by one `row_program` operator.

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/pipeline.h"
#include "engine/row_program/row_program.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/usage.h"

namespace lodrt {
namespace {

// Which variables of a block are known to have the same rows, given that the operators so far
// have passed their checks.
class RowDomains {
 public:
  RowDomains(const Program& program, bool in_step) : program_(program), in_step_(in_step) {}

  bool Same(Var a, Var b) {
    return (in_step_ && program_.Type(a).depth == 0 && program_.Type(b).depth == 0) ||
           Find(a) == Find(b);
  }

  void Learn(const Op& op) {
    if (op.def->op_class != OpClass::kRowWise) return;
    for (const Vars* vars : {&op.inputs, &op.outputs}) {
      for (const Var var : *vars) {
        if (program_.Type(var).has_rows()) parents_[Find(var)] = Find(op.outputs[0]);
      }
    }
  }

 private:
  Var Find(Var var) {
    while (Parent(var) != var) var = parents_[var] = Parent(Parent(var));
    return var;
  }

  Var Parent(Var var) const {
    const auto found = parents_.find(var);
    return found == parents_.end() ? var : found->second;
  }

  const Program& program_;
  const bool in_step_;
  std::unordered_map<Var, Var> parents_;  // A block has few of the program's variables.
};

class Fuser {
 public:
  Fuser(Graph& graph, DeviceKind device)
      : device_(device), program_(graph.program), usage_(graph.program, graph.results) {}

  // A group stays open until an operator outside it needs one of its values, so unrelated
  // operators in between do not cut it.
  void FuseBlock(Ops& ops, bool in_step = false) {
    for (const auto& op : ops) {
      for (Ops* block : op->Blocks()) FuseBlock(*block, op->loop != nullptr);
    }
    RowDomains domains(program_, in_step);
    Ops fused;
    Group group;
    for (auto& op : ops) {
      const bool rowless = !program_.Type(op->outputs[0]).has_rows();
      // A GPU gives a row program one block for each row, which is too few for a whole parameter.
      const bool lowers = CanLower(program_, *op) && (!rowless || device_ == DeviceKind::kCpu);
      if (!group.ops.empty() && Closes(group, *op, lowers && !rowless, domains))
        Close(group, fused);
      domains.Learn(*op);
      if (!lowers) {
        fused.push_back(std::move(op));
        continue;
      }
      Group alone;
      Group& home = rowless ? alone : group;
      home.values.insert(op->outputs.begin(), op->outputs.end());
      home.operands.insert(op->inputs.begin(), op->inputs.end());
      home.operands.insert(op->outputs.begin(), op->outputs.end());
      home.ops.push_back(std::move(op));
      Close(alone, fused);
    }
    Close(group, fused);
    ops = std::move(fused);
  }

 private:
  struct Group {
    Ops ops;
    std::set<Var> values;    // That it makes.
    std::set<Var> operands;  // That it makes or reads.
  };

  // Only a group's first operator may pair rows that are not known to match. So it alone can fail,
  // and an error can name it.
  bool Closes(const Group& group, const Op& op, bool could_join, RowDomains& domains) const {
    const Op& first = *group.ops.front();
    const size_t operands = group.operands.size() + op.inputs.size() + op.outputs.size();
    if (could_join && operands > kMaxRowOperands) return true;
    return op.stage != first.stage || std::ranges::any_of(op.inputs, [&](Var var) {
             if (!could_join) return group.values.contains(var);
             return program_.Type(var).has_rows() && !domains.Same(var, first.outputs[0]);
           });
  }

  void Close(Group& group, Ops& fused) {
    if (group.ops.empty()) return;
    // An operator that only moves data gains nothing by itself.
    const bool only_moves =
        group.ops.size() == 1 && (group.ops[0]->def->recomputed || group.ops[0]->Is("split"));
    fused.push_back(only_moves ? std::move(group.ops[0]) : Join(group));
    for (auto& op : group.ops) retired_.push_back(std::move(op));
    group = {};
  }

  std::unique_ptr<Op> Join(const Group& group) {
    std::vector<const Op*> members;
    for (const auto& op : group.ops) members.push_back(op.get());
    const std::set<const Op*> inside(members.begin(), members.end());

    auto joined = std::make_unique<Op>();
    std::set<Var> seen = group.values;
    for (const Op* op : members) {
      std::ranges::copy_if(op->inputs, std::back_inserter(joined->inputs),
                           [&](Var var) { return seen.insert(var).second; });
      for (const Var var : op->outputs) {
        program_.vars[var].producer = joined.get();
        const auto is_outside = [&](const Op* reader) { return !inside.contains(reader); };
        if (usage_.LeavesBlock(var) || std::ranges::any_of(usage_.Readers(var), is_outside)) {
          joined->outputs.push_back(var);
        }
      }
    }
    joined->def = &FindOp("row_program");
    joined->attrs = {{"operators", std::ssize(members)}};
    joined->origin = members[0]->origin;
    joined->origin.type = members[0]->type();
    joined->stage = members[0]->stage;
    joined->compiled = std::make_shared<RowProgram>(
        Lower(program_, members, joined->inputs, joined->outputs, device_));
    return joined;
  }

  const DeviceKind device_;
  Program& program_;
  const Usage usage_;
  Ops retired_;  // `usage_` still points to them.
};

const bool kRegistered = RegisterPass(PassId::kFuseRows, [](Graph& graph, const Device& device) {
  Fuser(graph, device.kind()).FuseBlock(graph.program.ops);
});

}  // namespace
}  // namespace lodrt
