#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "framework/ir/editor.h"
#include "framework/ir/usage.h"

namespace lodrt {

// Operators of one block that are to become one, and the values that enter and leave them.
class FusionGroup {
 public:
  explicit FusionGroup(const Usage& usage) : usage_(&usage) {}

  void Add(const Op& op);
  void Clear() { *this = FusionGroup(*usage_); }

  const std::vector<const Op*>& ops() const { return ops_; }
  bool Makes(Var var) const { return outside_uses_.contains(var); }

  // What it reads from outside, in the order of the first reads.
  const Vars& inputs() const { return inputs_; }

  // What it makes that is also used outside, in the order of making.
  Vars Outputs() const;

  size_t num_operands() const { return inputs_.size() + num_outputs_; }

 private:
  const Usage* usage_;
  std::vector<const Op*> ops_;
  Vars inputs_;
  std::set<Var> is_input_;
  std::map<Var, size_t> outside_uses_;  // Of each value that it makes.
  size_t num_outputs_ = 0;
};

// What the fusing passes share. A pass sorts the operators of each block into groups, and says what
// a group becomes. The graph must have no dead operators.
//
// A group takes its place in the block when it is closed. So it can stay open until an operator
// outside it needs one of its values, and unrelated operators in between do not cut it.
class Fuser {
 public:
  explicit Fuser(Graph& graph) : program_(graph.program), usage_(graph.program, graph.results) {}
  virtual ~Fuser() = default;

  void Run() { FuseBlock(program_.ops, /*in_step=*/false); }

 protected:
  const Program& program() const { return program_; }
  const Usage& usage() const { return usage_; }

  // Hands each of `ops` either to Keep, or to a group that it later hands to Close.
  virtual void Partition(const Ops& ops, bool in_step) = 0;

  // The operator that replaces `group`, or nothing if its members are better left apart.
  virtual std::optional<Editor::Fusion> Compile(const FusionGroup& group) = 0;

  void Keep(const Op& op) { order_.push_back(&op); }
  void Close(FusionGroup& group);

 private:
  void FuseBlock(Ops& ops, bool in_step);

  Program& program_;
  const Usage usage_;

  // Of the block that is being partitioned.
  std::vector<const Op*> order_;
  std::vector<Editor::Fusion> fusions_;
};

}  // namespace lodrt
