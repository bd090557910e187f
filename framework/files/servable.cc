#include "framework/files/servable.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "framework/ir/op_registry.h"
#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {
namespace {

std::string Describe(const Op& op) {
  const std::string& location = op.origin.location;
  return location.empty() ? op.type() : fmt::format("{} (at {})", op.type(), location);
}

// Walks back from an output, to find an operator that mixes samples.
//
// Behind an operator that restores the samples' order, the rows must be in the order of its rank
// table, back to the operators that arranged them by that table. The batch may also decide for how
// long a `while` adds to an array that is then restored.
class MixingSearch {
 public:
  explicit MixingSearch(const Program& program) : program_(program) {
    ForEachOp(program.ops, [&](const Op& op) {
      if (op.control) sources_.merge(Sources(op));
    });
  }

  // Or null.
  const Op* Find(Var output) {
    for (Require(output, kOwnOrder); !pending_.empty();) {
      const Need need = pending_.back();
      pending_.pop_back();
      if (const Op* culprit = Follow(need)) return culprit;
    }
    return nullptr;
  }

 private:
  // A rank table, or one of these two.
  using Order = Var;
  static constexpr Order kOwnOrder = -1;
  static constexpr Order kAnyOrder = -2;

  struct Need {
    Var var;
    Order order;
    bool any_length;  // For an array.

    bool operator<(const Need& other) const {
      return std::tie(var, order, any_length) < std::tie(other.var, other.order, other.any_length);
    }
  };

  struct Restoration {
    const Op* op;
    Order result;
  };

  void Require(Var var, Order order, bool any_length = false) {
    const VarType& type = program_.Type(var);
    // The outputs of an operator need the same of its inputs, so one stands for them all.
    const Op* op = program_.vars[var].producer;
    const Need need{op != nullptr && !op->control ? op->outputs.front() : var,
                    type.has_rows() ? order : kOwnOrder,
                    any_length && type.kind == VarKind::kArray};
    if (seen_.insert(need).second) pending_.push_back(need);
  }

  // This and the next three return the operator that keeps a need from being met, or null.
  const Op* Follow(const Need& need) {
    const Op* op = program_.vars[need.var].producer;
    if (sources_.contains(need.var)) return FollowControl(need, op);
    if (op == nullptr) return need.order >= 0 ? restorations_.at(need.order).op : nullptr;
    if (op->def->batch_role == BatchRole::kArranges) return FollowArranging(need, *op);
    if (MixesSamples(program_, *op)) return op;
    if (op->def->batch_role == BatchRole::kRestores) return FollowRestoring(need, *op);
    for (const Var input : op->inputs) {
      const bool only_counted = op->Is("broadcast_rows") && program_.Type(input).depth == 0;
      Require(input, only_counted && need.order != kOwnOrder ? kAnyOrder : need.order,
              need.any_length);
    }
    return nullptr;
  }

  // `op` is null for an argument of a block.
  const Op* FollowControl(const Need& need, const Op* op) {
    const ControlSources& sources = sources_.at(need.var);
    for (const Var value : sources.values) Require(value, need.order, need.any_length);
    if (op == nullptr) return nullptr;
    const bool per_sample = program_.Type(op->control->predicate).has_rows();
    if (need.any_length && op->control->is_while() && !per_sample) return nullptr;
    for (const Var predicate : sources.predicates) Require(predicate, need.order);
    return per_sample && !program_.Type(need.var).has_rows() ? op : nullptr;
  }

  const Op* FollowArranging(const Need& need, const Op& op) {
    if (need.order == kOwnOrder) return &op;
    const Var table = TableOf(op);
    Order outside = need.order;
    if (table != kNoVar && need.order != kAnyOrder) {
      if (table != need.order) return restorations_.at(need.order).op;
      outside = restorations_.at(table).result;
    }
    // One that takes more than a value and a table cuts rows that are in that order already.
    const bool reorders = op.inputs.size() == 2;
    for (const Var input : op.inputs)
      Require(input, reorders || input == table ? outside : need.order);
    return nullptr;
  }

  const Op* FollowRestoring(const Need& need, const Op& op) {
    const Var table = TableOf(op);
    Order inside = need.order;
    if (table != kNoVar && need.order != kAnyOrder) {
      const auto known = restorations_.emplace(table, Restoration{&op, need.order}).first;
      if (known->second.result != need.order) return &op;
      inside = table;
    }
    for (const Var input : op.inputs) Require(input, input == table ? need.order : inside, true);
    return nullptr;
  }

  Var TableOf(const Op& op) const {
    const Var last = op.inputs.back();
    return program_.Type(last).kind == VarKind::kRankTable ? last : kNoVar;
  }

  const Program& program_;
  std::map<Var, ControlSources> sources_;
  std::map<Order, Restoration> restorations_;
  std::vector<Need> pending_;
  std::set<Need> seen_;
};

ServingProblem MixingProblem(const Program& program, const std::string& output, const Op& op) {
  const auto problem = [&](const char* action, const char* advice) {
    return ServingProblem{fmt::format("The output {} mixes samples: the operator {} {}",
                                      Quote(output), Describe(op), action),
                          advice};
  };
  if (op.def->batch_role == BatchRole::kArranges) {
    return problem("leaves them in rank order",
                   "Put them back with array_to_lod_tensor or restore_order");
  }
  if (op.def->batch_role == BatchRole::kRestores) {
    return problem(
        "puts back rows that are not all in the order of its rank table",
        "Pass each through reorder_by_rank or lod_tensor_to_array, with that very table");
  }
  if (!op.control && program.Type(op.outputs.front()).has_rows()) {
    return problem("regroups the whole batch, so a result would depend on its neighbours",
                   "Work within each sample, at a level other than 0");
  }
  return problem("reduces over the whole batch, so a result would depend on its neighbours",
                 "Save the values before that reduction, or reduce within a sample with an axis or "
                 "sequence_pool");
}

}  // namespace

bool MixesSamples(const Program& program, const Vars& vars) {
  MixingSearch search(program);
  return std::ranges::any_of(vars, [&](Var var) { return search.Find(var) != nullptr; });
}

std::optional<ServingProblem> FindServingProblem(const Program& program,
                                                 const NamedOutputs& outputs) {
  MixingSearch search(program);
  for (const auto& [name, var, is_state, timing] : outputs) {
    const VarKind kind = program.Type(var).kind;
    if (kind == VarKind::kArray) {
      return ServingProblem{fmt::format("The output {} is a tensor array", Quote(name)),
                            "Join it with array_to_lod_tensor"};
    }
    if (kind != VarKind::kTensor && kind != VarKind::kRankTable) {
      return ServingProblem{
          fmt::format("The output {} is {}, made by the operator {}", Quote(name),
                      kind == VarKind::kUpdate ? "an update" : "a sparse gradient",
                      Describe(*program.vars[var].producer)),
          "A model only predicts, so leave it out"};
    }
    if (const Op* op = search.Find(var)) return MixingProblem(program, name, *op);
  }
  return std::nullopt;
}

void CheckServable(const Program& program, const NamedOutputs& outputs) {
  LODRT_REQUIRE(!outputs.empty(), "A model needs at least one output.");
  if (const std::optional<ServingProblem> problem = FindServingProblem(program, outputs))
    Fail(ErrorKind::kValue, "{}. {}.", problem->reason, problem->advice);
}

}  // namespace lodrt
