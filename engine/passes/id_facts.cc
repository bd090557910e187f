#include "engine/passes/id_facts.h"

#include <algorithm>

#include "framework/ir/op_registry.h"

namespace lodrt {

IdFacts::IdFacts(const Program& program, const Usage& usage) : program_(program), usage_(usage) {
  ForEachOp(program.ops, [&](const Op& op) {
    NoteKeys(op);
    if (!op.Is("sparse_rows")) return;
    for (size_t i = 0; i < op.inputs.size(); i += 2) {
      if (program.Type(op.inputs[i]).shape.empty()) NoteSums(op.inputs[i + 1], op.inputs[i]);
    }
  });
}

void IdFacts::NoteKeys(const Op& op) {
  if (op.loop) {
    for (const auto& [outer, inner] : op.loop->step_inputs) {
      outers_[inner] = outer;
      const Var key = KeyOf(outer);
      if (key != kNoVar && program_.vars[key].block == program_.vars[outer].block)
        keys_[inner] = key;
    }
  } else if (op.Is("embedding")) {
    const VarType& ids = program_.Type(op.inputs[1]);
    if (ids.has_rows() && ids.width() == 1) keys_[op.outputs[0]] = op.inputs[1];
  } else if (op.Is("sequence_gather")) {
    const VarType& index = program_.Type(op.inputs[1]);
    if (index.depth != program_.Type(op.outputs[0]).depth || index.width() != 1) return;
    positions_.insert(keys_[op.outputs[0]] = op.inputs[1]);
  } else if (op.def->op_class == OpClass::kRowWise) {
    Vars keys;
    for (const Var var : op.inputs) {
      if (program_.Type(var).has_rows()) keys.push_back(KeyOf(var));
    }
    if (keys.empty() || keys[0] == kNoVar || std::ranges::count(keys, keys[0]) != std::ssize(keys))
      return;
    for (const Var var : op.outputs) keys_[var] = keys[0];
  }
}

// Follows the rows back through sums, and into the step that stacked them.
void IdFacts::NoteSums(Var rows, Var ids) {
  for (Vars pending = {rows}; !pending.empty();) {
    const Var var = pending.back();
    pending.pop_back();
    const Op* producer = program_.vars[var].producer;
    if (producer == nullptr || usage_.SoleReader(var) == nullptr ||
        program_.Type(var) != program_.Type(rows))
      continue;
    summed_by_[var] = ids;
    if (producer->Is("add"))
      pending.insert(pending.end(), producer->inputs.begin(), producer->inputs.end());
    if (!producer->loop) continue;

    const Loop& loop = *producer->loop;
    const auto output = std::ranges::find(loop.stacked, var, &Loop::Binding::outer);
    if (output == loop.stacked.end() || !usage_.Readers(output->inner).empty() ||
        usage_.FeedsMemory(output->inner) ||
        std::ranges::count(loop.stacked, output->inner, &Loop::Binding::inner) > 1 ||
        std::ranges::count(loop.sums, output->inner, &Loop::Sum::inner) > 0)
      continue;
    const auto stacked_ids = std::ranges::find(loop.stacked, ids, &Loop::Binding::outer);
    summed_by_[output->inner] = stacked_ids == loop.stacked.end() ? ids : stacked_ids->inner;
  }
}

}  // namespace lodrt
