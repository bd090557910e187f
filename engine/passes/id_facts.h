#pragma once

#include <map>
#include <set>

#include "framework/ir/builder.h"
#include "framework/ir/usage.h"

namespace lodrt {

// Which rows of a program have to do with an id alone, as an embedding's have. The ids that it
// names are one integer for each row, and lie in the variable's own block or, for a step, in the
// block around it.
class IdFacts {
 public:
  IdFacts(const Program& program, const Usage& usage);

  // The ids of which `var` is a function, so that equal ids have equal rows. Or kNoVar.
  Var KeyOf(Var var) const { return Find(keys_, var); }

  // Whether a key counts within each sequence, so that equal ids promise equal rows only there.
  bool IsPosition(Var key) const { return positions_.contains(key); }

  // The ids by which the rows of `var` are added up, if that is their only use. Or kNoVar.
  Var SummedBy(Var var) const { return Find(summed_by_, var); }

  // The step input that `var` is, from outside; otherwise `var` itself.
  Var Outside(Var var) const { return outers_.contains(var) ? outers_.at(var) : var; }

 private:
  static Var Find(const std::map<Var, Var>& facts, Var var) {
    const auto found = facts.find(var);
    return found == facts.end() ? kNoVar : found->second;
  }

  void NoteKeys(const Op& op);
  void NoteSums(Var rows, Var ids);

  const Program& program_;
  const Usage& usage_;
  std::map<Var, Var> keys_;
  std::map<Var, Var> summed_by_;
  std::map<Var, Var> outers_;
  std::set<Var> positions_;
};

}  // namespace lodrt
