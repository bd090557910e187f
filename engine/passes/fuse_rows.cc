// The pass that replaces each run of row-wise float32 operators by one `row_program` operator.

#include <algorithm>
#include <unordered_map>

#include "engine/passes/fuser.h"
#include "engine/passes/passes.h"
#include "engine/row_program/row_program.h"
#include "framework/ir/op_registry.h"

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

class RowFuser final : public Fuser {
 public:
  RowFuser(Graph& graph, DeviceKind device) : Fuser(graph), device_(device) {}

 private:
  void Partition(const Ops& ops, bool in_step) override {
    RowDomains domains(program(), in_step);
    FusionGroup group(usage());
    for (const auto& op : ops) {
      const bool rowless = !program().Type(op->outputs[0]).has_rows();
      const bool lowers =
          CanLower(program(), *op) && (device_ == DeviceKind::kCpu || SuitsOneBlock(*op));
      if (!group.ops().empty() && Closes(group, *op, lowers && !rowless, domains)) Close(group);
      domains.Learn(*op);
      if (group.ops().empty()) made_meanwhile_.clear();
      if (!lowers) {
        Keep(*op);
        if (!in_step && !rowless) made_meanwhile_.insert(op->outputs.begin(), op->outputs.end());
      } else if (rowless) {
        FusionGroup alone(usage());
        alone.Add(*op);
        Close(alone);
      } else {
        group.Add(*op);
      }
    }
    Close(group);
  }

  // A GPU gives a row program one block for each row. That is too few for a whole parameter, and
  // for a product of large matrices.
  bool SuitsOneBlock(const Op& op) const {
    constexpr int64_t kMaxMultiplyAdds = 1 << 18;
    const VarType& out = program().Type(op.outputs[0]);
    if (!out.has_rows() || !op.Is("matmul")) return out.has_rows();
    return program().Type(op.inputs[0]).width() <= kMaxMultiplyAdds / out.shape.back();
  }

  // Only a group's first operator may pair rows that are not known to match. So it alone can fail,
  // and an error can name it.
  bool Closes(const FusionGroup& group, const Op& op, bool could_join, RowDomains& domains) const {
    const Op& first = *group.ops().front();
    const size_t operands = group.num_operands() + op.inputs.size() + op.outputs.size();
    if (could_join && operands > kMaxRowOperands) return true;
    const auto waits = [&](Var var) { return made_meanwhile_.contains(var); };
    if (could_join && std::ranges::count_if(group.inputs(), waits) >= kMaxWaiting) return true;
    return op.stage != first.stage || std::ranges::any_of(op.inputs, [&](Var var) {
             if (!could_join) return group.Makes(var);
             return program().Type(var).has_rows() && !domains.Same(var, first.outputs[0]);
           });
  }

  std::optional<Editor::Fusion> Compile(const FusionGroup& group) override {
    if (group.ops().size() == 1 && OnlyMovesData(*group.ops().front())) return std::nullopt;
    const Vars outputs = group.Outputs();
    return Editor::Fusion{group.ops(), &FindOp("row_program"), group.inputs(), outputs,
                          std::make_unique<RowProgram>(
                              Lower(program(), group.ops(), group.inputs(), outputs, device_))};
  }

  // A group runs last, so what is made for it meanwhile has to wait. Without a limit, a long sum
  // would hold all its terms at once.
  static constexpr int kMaxWaiting = 4;

  const DeviceKind device_;
  std::set<Var> made_meanwhile_;
};

void FuseRows(Graph& graph, DeviceKind device) {
  ForEachOp(graph.program.ops, [&](const Op& op) {
    if (Graph* inner = op.fused ? op.fused->inner_graph() : nullptr) FuseRows(*inner, device);
  });
  RowFuser(graph, device).Run();
}

}  // namespace

void FuseRowsForCpu(Graph& graph) { FuseRows(graph, DeviceKind::kCpu); }
void FuseRowsForGpu(Graph& graph) { FuseRows(graph, DeviceKind::kCuda); }

}  // namespace lodrt
