#pragma once

#include <functional>
#include <map>

#include "framework/ir/builder.h"

namespace lodrt {

// Gives a gradient's step the values of the forward step, by emitting their operators again where
// they were not saved. Callers differ only in what they save: autodiff saves all but the results
// of operators that are declared Recomputed, and a pass later drops what is cheap on the CPU.
class Recomputer {
 public:
  // For a variable of `forward`: its saved value as the builder's block reads it, or kNoVar to have
  // it computed again from its operator's inputs.
  using FindSaved = std::function<Var(Var)>;

  // `forward` may be the builder's own program.
  Recomputer(const Program& forward, Builder& builder, FindSaved find_saved)
      : forward_(forward), builder_(builder), find_saved_(std::move(find_saved)) {}

  // Asking twice gives the same variable.
  Var Get(Var var);

 private:
  const Program& forward_;
  Builder& builder_;
  const FindSaved find_saved_;
  std::map<Var, Var> known_;
};

}  // namespace lodrt
