#include "engine/passes/fuser.h"

#include <utility>

namespace lodrt {

void FusionGroup::Add(const Op& op) {
  ops_.push_back(&op);
  for (const Var var : op.inputs) {
    if (const auto uses = outside_uses_.find(var); uses != outside_uses_.end()) {
      if (--uses->second == 0) --num_outputs_;
    } else if (is_input_.insert(var).second) {
      inputs_.push_back(var);
    }
  }
  for (const Var var : op.outputs) {
    outside_uses_[var] = usage_->Readers(var).size() + (usage_->LeavesBlock(var) ? 1 : 0);
    if (outside_uses_[var] > 0) ++num_outputs_;
  }
}

Vars FusionGroup::Outputs() const {
  Vars outputs;
  for (const Op* op : ops_) {
    for (const Var var : op->outputs) {
      if (outside_uses_.at(var) > 0) outputs.push_back(var);
    }
  }
  return outputs;
}

void Fuser::Close(FusionGroup& group) {
  if (group.ops().empty()) return;
  order_.insert(order_.end(), group.ops().begin(), group.ops().end());
  if (std::optional<Editor::Fusion> fusion = Compile(group)) fusions_.push_back(std::move(*fusion));
  group.Clear();
}

void Fuser::FuseBlock(Ops& ops, bool in_step) {
  for (const auto& op : ops) {
    for (Ops* block : op->Blocks()) FuseBlock(*block, op->loop != nullptr);
  }
  Partition(ops, in_step);
  Editor editor(program_);
  editor.Reorder(ops, std::exchange(order_, {}));
  editor.Fuse(ops, std::exchange(fusions_, {}));
}

}  // namespace lodrt
