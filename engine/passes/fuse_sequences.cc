// The pass that joins arithmetic on the rows of sequences with the expansions and pools around it,
// as in attention, into one `sequence_program` for the CPU.

#include <algorithm>
#include <map>
#include <set>

#include "engine/passes/fuser.h"
#include "engine/passes/passes.h"
#include "engine/row_program/row_program.h"
#include "engine/sequence_program/sequence_program.h"
#include "framework/ir/builder.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/prune.h"

namespace lodrt {
namespace {

// On narrower rows, a call for each sequence would cost more than the memory traffic that it saves.
constexpr int64_t kMinWidth = 16;

bool IsExpand(const Op& op) { return op.Is("sequence_expand"); }
bool IsPool(const Op& op) { return op.Is("sequence_pool"); }
bool Regroups(const Op& op) { return IsExpand(op) || IsPool(op); }

// Writes a group as a graph whose batch is the rows of one sequence.
class SequenceGraphWriter {
 public:
  // `rows` have a row for each step of a sequence, as the first of `inputs` has. The others have
  // one for the whole sequence, which makes them rowless here.
  SequenceGraphWriter(const Program& outer, const Vars& inputs, const std::set<Var>& rows)
      : inputs_(inputs), rows_(rows) {
    for (const Var var : inputs) {
      const VarType& type = outer.Type(var);
      inner_[var] = rows.contains(var) ? builder_.AddInput({NameOf(var), type.WithDepth(0)})
                                       : builder_.AddState({NameOf(var), type.WithDepth(kRowless)});
    }
  }

  void Add(const Op& op) {
    Vars values = op.inputs;
    for (Var& var : values) var = inner_.at(var);
    if (IsExpand(op) || op.Is("broadcast_rows")) {
      values.resize(1);  // A rowless operand reads as the same row for every step.
    } else if (IsPool(op)) {
      values = {builder_.Emit("fold_rows", {WithRows(values[0])}, {{"kind", op.String("kind")}})};
    } else {
      values = builder_.EmitAll(op.type(), values, op.attrs);
    }
    for (size_t i = 0; i < values.size(); ++i) inner_[op.outputs[i]] = values[i];
  }

  std::unique_ptr<SequenceProgram> Finish(const Vars& outputs) {
    Vars results;
    for (const Var var : outputs) {
      // Each output needs memory of its own, so two cannot be one variable.
      Var result = rows_.contains(var) ? WithRows(inner_.at(var)) : inner_.at(var);
      while (std::ranges::count(results, result) > 0)
        result = builder_.Emit("broadcast_to", {result}, {{"shape", builder_.Type(result).shape}});
      results.push_back(result);
    }
    auto sequence = std::make_unique<SequenceProgram>();
    // A value that only lent its rows to another is no longer read.
    sequence->graph = Prune(program_, results, /*training=*/true);
    const auto& declared = sequence->graph.program.declared;
    for (const Var var : inputs_) {
      const auto found = declared.find(NameOf(var));
      sequence->arguments.push_back(found == declared.end() ? kNoVar : found->second);
    }
    return sequence;
  }

 private:
  static std::string NameOf(Var outer) { return std::to_string(outer); }

  Var WithRows(Var var) {
    if (builder_.Type(var).has_rows()) return var;
    return builder_.Emit("broadcast_rows", {var, inner_.at(inputs_.front())});
  }

  const Vars& inputs_;
  const std::set<Var>& rows_;
  Program program_;
  Builder builder_{program_, Builder::Mode::kOptimizing};
  std::map<Var, Var> inner_;  // By the outer variable.
};

class SequenceFuser final : public Fuser {
 public:
  using Fuser::Fuser;

 private:
  void Partition(const Ops& ops, bool /*in_step*/) override {
    FusionGroup group(usage());
    bool regroups = false;
    const auto close = [&] {
      Close(group);
      rows_.clear();
      regroups = false;
    };
    for (const auto& op : ops) {
      const Vars rows = SequenceRows(*op);
      const auto made = [&](Var var) { return group.Makes(var); };
      const bool joins = std::ranges::any_of(rows, [&](Var var) { return rows_.contains(var); }) &&
                         (IsExpand(*op) || std::ranges::none_of(op->inputs, [&](Var var) {
                            return made(var) && std::ranges::count(rows, var) == 0;
                          }));
      const bool starts = !rows.empty() && (!regroups || Regroups(*op));
      if (!joins && (starts || std::ranges::any_of(op->inputs, made))) close();
      if (!joins && !starts) {
        Keep(*op);
        continue;
      }
      rows_.insert(rows.begin(), rows.end());
      if (!IsPool(*op)) rows_.insert(op->outputs.begin(), op->outputs.end());
      regroups |= Regroups(*op);
      group.Add(*op);
    }
    close();
  }

  // The inputs that hold the rows of sequences, or none if `op` cannot be fused.
  Vars SequenceRows(const Op& op) const {
    const VarType& out = program().Type(op.outputs[0]);
    if (!out.is_tensor() || out.dtype != DType::kFloat32 || out.width() == 0) return {};
    if (IsExpand(op) && program().Type(op.inputs[0]).depth + 1 == out.depth) return {op.inputs[1]};
    if (IsPool(op) && op.inputs.size() == 1 &&
        program().Type(op.inputs[0]).depth == out.depth + 1) {
      const std::string& kind = op.String("kind");
      return kind == "sum" || kind == "max" ? op.inputs : Vars{};
    }
    Vars rows;
    if (out.depth > 0 && op.def->op_class == OpClass::kRowWise && CanLower(program(), op)) {
      std::ranges::copy_if(op.inputs, std::back_inserter(rows),
                           [&](Var var) { return program().Type(var).has_rows(); });
    }
    return rows;
  }

  bool Pays(const FusionGroup& group) const {
    const auto is_wide = [&](Var var) { return program().Type(var).width() >= kMinWidth; };
    return group.ops().size() > 1 &&
           std::ranges::any_of(group.ops(), [](const Op* op) { return Regroups(*op); }) &&
           std::ranges::any_of(group.ops(), [&](const Op* op) {
             return std::ranges::any_of(op->outputs, is_wide);
           });
  }

  std::optional<Editor::Fusion> Compile(const FusionGroup& group) override {
    if (!Pays(group)) return std::nullopt;
    // The operator takes its sequences from its first input.
    Vars inputs = group.inputs();
    const auto like = std::ranges::find(inputs, SequenceRows(*group.ops().front()).front());
    std::rotate(inputs.begin(), like, like + 1);

    SequenceGraphWriter writer(program(), inputs, rows_);
    for (const Op* op : group.ops()) writer.Add(*op);
    const Vars outputs = group.Outputs();
    return Editor::Fusion{group.ops(), &FindOp("sequence_program"), inputs, outputs,
                          writer.Finish(outputs)};
  }

  // What the open group makes or reads that has a row for each step of a sequence.
  std::set<Var> rows_;
};

}  // namespace

void FuseSequences(Graph& graph) { SequenceFuser(graph).Run(); }

}  // namespace lodrt
