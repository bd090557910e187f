#pragma once

#include "framework/ir/copier.h"
#include "framework/ir/usage.h"

namespace lodrt {

// Builds a new program from the live part of an old one, operator by operator. A pass overrides
// Visit to emit something else for some of them. As the new program goes through a Builder, it is
// checked like any other, and whatever a pass makes constant in a step moves out of the loop.
// What a pass leaves unused, the next one drops.
class Rewriter : protected Copier {
 public:
  Rewriter(const Program& program, const Vars& results, bool optimizing = true);
  explicit Rewriter(const Graph& graph) : Rewriter(graph.program, graph.results) {}

  Graph Run();

 protected:
  const Program& old() const { return old_; }
  const Usage& usage() const { return usage_; }

  // The operator that makes the old variable `var`, if it is of that type.
  const Op* ProducedBy(Var var, std::string_view type) const;

 private:
  bool Keeps(Var var) const override { return usage_.IsLive(var); }
  void KeepLabels(Program& program) const;

  const Program& old_;
  const Vars& results_;
  const bool optimizing_;
  const Usage usage_;
};

}  // namespace lodrt
