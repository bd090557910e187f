#include "framework/autodiff/recomputer.h"

namespace lodrt {

Var Recomputer::Get(Var var) {
  if (const auto found = known_.find(var); found != known_.end()) return found->second;
  if (const Var saved = find_saved_(var); saved != kNoVar) return known_[var] = saved;

  const Op& op = *forward_.vars[var].producer;
  Vars inputs = op.inputs;
  for (Var& input : inputs) input = Get(input);
  const Vars outputs = builder_.EmitAll(op.type(), std::move(inputs), op.attrs);
  for (size_t i = 0; i < outputs.size(); ++i) known_.emplace(op.outputs[i], outputs[i]);
  return known_.at(var);
}

}  // namespace lodrt
