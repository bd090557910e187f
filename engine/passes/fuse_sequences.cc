// The pass that joins arithmetic on the rows of sequences with the expansions and pools around it,
// as in attention, into one `sequence_program` for the CPU.

#include <algorithm>
#include <map>
#include <set>

#include "engine/pipeline.h"
#include "engine/row_program/row_program.h"
#include "engine/sequence_program/sequence_program.h"
#include "framework/ir/builder.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/usage.h"

namespace lodrt {
namespace {

// On narrower rows, a call for each sequence would cost more than the memory traffic that it saves.
constexpr int64_t kMinWidth = 16;

bool IsExpand(const Op& op) { return op.Is("sequence_expand"); }
bool IsPool(const Op& op) { return op.Is("sequence_pool"); }

class SequenceFuser {
 public:
  explicit SequenceFuser(Graph& graph) : program_(graph.program), usage_(program_, graph.results) {}

  // A group stays open until an operator outside it needs one of its values.
  void FuseBlock(Ops& ops) {
    for (const auto& op : ops) {
      for (Ops* block : op->Blocks()) FuseBlock(*block);
    }
    Ops fused;
    for (auto& op : ops) {
      const Vars rows = SequenceRows(*op);
      const auto made = [&](Var var) { return made_.contains(var); };
      const bool joins = std::ranges::any_of(rows, [&](Var var) { return rows_.contains(var); }) &&
                         (IsExpand(*op) || std::ranges::none_of(op->inputs, [&](Var var) {
                            return made(var) && std::ranges::count(rows, var) == 0;
                          }));
      const bool starts = !rows.empty() && (regroups_ == 0 || IsExpand(*op) || IsPool(*op));
      if (!joins && (starts || std::ranges::any_of(op->inputs, made))) Close(fused);
      if (!joins && !starts) {
        fused.push_back(std::move(op));
        continue;
      }
      rows_.insert(rows.begin(), rows.end());
      if (!IsPool(*op)) rows_.insert(op->outputs.begin(), op->outputs.end());
      regroups_ += IsExpand(*op) || IsPool(*op) ? 1 : 0;
      made_.insert(op->outputs.begin(), op->outputs.end());
      group_.push_back(std::move(op));
    }
    Close(fused);
    ops = std::move(fused);
  }

 private:
  // The inputs that hold the rows of sequences, or none if `op` cannot be fused.
  Vars SequenceRows(const Op& op) const {
    const VarType& out = program_.Type(op.outputs[0]);
    if (!out.is_tensor() || out.dtype != DType::kFloat32 || out.width() == 0) return {};
    if (IsExpand(op) && program_.Type(op.inputs[0]).depth + 1 == out.depth) return {op.inputs[1]};
    if (IsPool(op) && op.inputs.size() == 1 && program_.Type(op.inputs[0]).depth == out.depth + 1) {
      const std::string& kind = op.String("kind");
      return kind == "sum" || kind == "max" ? op.inputs : Vars{};
    }
    Vars rows;
    if (out.depth > 0 && op.def->op_class == OpClass::kRowWise && CanLower(program_, op)) {
      std::ranges::copy_if(op.inputs, std::back_inserter(rows),
                           [&](Var var) { return program_.Type(var).has_rows(); });
    }
    return rows;
  }

  void Close(Ops& fused) {
    const auto is_wide = [&](Var var) { return program_.Type(var).width() >= kMinWidth; };
    const bool pays = regroups_ > 0 && group_.size() > 1 && std::ranges::any_of(made_, is_wide);
    if (pays) fused.push_back(Join());
    std::ranges::move(group_, std::back_inserter(pays ? retired_ : fused));
    group_.clear();
    made_.clear();
    rows_.clear();
    regroups_ = 0;
  }

  std::unique_ptr<Op> Join() {
    auto joined = std::make_unique<Op>();
    auto sequence = std::make_shared<SequenceProgram>();
    Builder builder(sequence->graph.program, Builder::Mode::kOptimizing);
    std::map<Var, Var> inner;
    const auto read = [&](Var var) {
      if (!inner.contains(var)) {
        const std::string name = std::to_string(var);
        const VarType& type = program_.Type(var);
        inner[var] = rows_.contains(var) ? builder.AddInput({name, type.WithDepth(0)})
                                         : builder.AddState({name, type.WithDepth(kRowless)});
        joined->inputs.push_back(var);
        sequence->arguments.push_back(inner[var]);
      }
      return inner[var];
    };
    const Var like = read(SequenceRows(*group_.front()).front());
    const auto with_rows = [&](Var var) {
      return builder.Type(var).has_rows() ? var : builder.Emit("broadcast_rows", {var, like});
    };

    std::set<const Op*> members;
    for (const auto& op : group_) {
      members.insert(op.get());
      sequence->sources.push_back({op->origin.location, op->origin.is_gradient, op->type()});
      Vars values = op->inputs;
      for (Var& var : values) var = read(var);
      if (IsExpand(*op)) {
        values = {values[0]};
      } else if (IsPool(*op)) {
        values = {
            builder.Emit("fold_rows", {with_rows(values[0])}, {{"kind", op->String("kind")}})};
      } else {
        values = op->Is("broadcast_rows") ? Vars{values[0]}
                                          : builder.EmitAll(op->type(), values, op->attrs);
      }
      for (size_t i = 0; i < values.size(); ++i) inner[op->outputs[i]] = values[i];
    }
    for (const Var var : made_) {
      program_.vars[var].producer = joined.get();
      const auto is_outside = [&](const Op* reader) { return !members.contains(reader); };
      if (!usage_.LeavesBlock(var) && std::ranges::none_of(usage_.Readers(var), is_outside))
        continue;
      joined->outputs.push_back(var);
      // Each output needs memory of its own, so two cannot be one variable.
      Var result = rows_.contains(var) ? with_rows(inner[var]) : inner[var];
      while (std::ranges::count(sequence->graph.results, result) > 0)
        result = builder.Emit("broadcast_to", {result}, {{"shape", builder.Type(result).shape}});
      sequence->graph.results.push_back(result);
    }
    // A value that only lent its rows to another is no longer read.
    const Usage needs(sequence->graph.program, sequence->graph.results);
    std::erase_if(sequence->graph.program.ops, [&](const auto& op) { return !needs.IsLive(*op); });
    RunPass(PassId::kFuseRows, sequence->graph, Cpu());

    joined->def = &FindOp("sequence_program");
    joined->attrs = {{"operators", std::ssize(group_)}};
    joined->origin = group_.front()->origin;
    joined->origin.type = group_.front()->type();
    joined->compiled = std::move(sequence);
    return joined;
  }

  Program& program_;
  const Usage usage_;
  Ops group_;
  int regroups_ = 0;    // Its expansions and pools.
  std::set<Var> made_;  // By the group.
  std::set<Var> rows_;  // That the group makes or reads, with a row for each step of a sequence.
  Ops retired_;         // `usage_` still points to them.
};

const bool kRegistered =
    RegisterPass(PassId::kFuseSequences, [](Graph& graph, const Device& device) {
      if (device.kind() == DeviceKind::kCpu) SequenceFuser(graph).FuseBlock(graph.program.ops);
    });

}  // namespace
}  // namespace lodrt
