#pragma once

#include <map>

#include "framework/ir/builder.h"

namespace lodrt {

// Builds the operators of a block again, with their own blocks, in the same program or another.
class Copier {
 public:
  explicit Copier(const Program& source) : mapped_(source.vars.size(), kNoVar) {}
  virtual ~Copier() = default;

  // From old variables to new ones. Whatever `ops` read from outside must be bound first.
  Var Map(Var var) const { return mapped_[var]; }
  Vars Map(Vars vars) const;
  void Bind(Var old_var, Var new_var) { mapped_[old_var] = new_var; }
  void Bind(const Vars& old_vars, const Vars& new_vars);

  // It is called again for each block within.
  virtual void Copy(const Ops& ops, Builder& builder);

 protected:
  void CopyOp(const Op& op, Builder& builder);

  // The loop that copies of the gradients of `old_loop` will be the gradients of.
  const Loop*& MappedLoop(const Loop& old_loop) { return mapped_loops_[&old_loop]; }

  // Whether the copy needs `var`.
  virtual bool Keeps(Var var) const;

  // Binds the outputs of `op`, and returns true; or returns false to have it copied. It is not
  // called for an operator with blocks, but for those in them, nor for one that is bound already.
  virtual bool Visit(const Op& op, Builder& builder);

  // The new variable that the copy of a memory starts from.
  virtual Var InitialOf(const Loop::Memory& memory) const { return Map(memory.initial); }

 private:
  void CopyLoop(const Loop& loop, Builder& builder);
  void CopyControl(const Op& op, Builder& builder);

  Vars mapped_;
  std::map<const Loop*, const Loop*> mapped_loops_;
};

}  // namespace lodrt
