#pragma once

#include "framework/builder.h"
#include "framework/passes/usage.h"

namespace lodrt {

// Builds a new program from the live part of an old one, operator by operator. A pass overrides
// Visit to emit something else for some of them. As the new program goes through a Builder, it is
// checked like any other, and whatever a pass makes constant in a step moves out of the loop.
// What a pass leaves unused, the next one drops.
class Rewriter {
 public:
  Rewriter(const Program& program, const Vars& results, bool share_duplicates = true);
  explicit Rewriter(const Graph& graph) : Rewriter(graph.program, graph.results) {}
  virtual ~Rewriter() = default;

  Graph Run();

 protected:
  // Binds the outputs of `op`, and returns true; or returns false to have it copied. It is not
  // called for a loop, but for the operators in it, nor for an operator that is bound already.
  virtual bool Visit(const Op& op, Builder& builder);

  const Program& old() const { return old_; }
  const Usage& usage() const { return usage_; }

  // The operator that makes the old variable `var`, if it is of that type.
  const Op* ProducedBy(Var var, std::string_view type) const;

  // From old variables to new ones.
  Var Map(Var var) const { return mapped_[var]; }
  Vars Map(Vars vars) const;
  void Bind(Var old_var, Var new_var) { mapped_[old_var] = new_var; }
  void Bind(const Vars& old_vars, const Vars& new_vars);

 private:
  void VisitBlock(const Ops& ops, Builder& builder);
  void CopyLoop(const Loop& loop, Builder& builder);
  void KeepLabels(Program& program) const;

  const Program& old_;
  const Vars& results_;
  const bool share_duplicates_;
  const Usage usage_;
  Vars mapped_;
};

}  // namespace lodrt
