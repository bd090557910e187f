#include "framework/ir/usage.h"

#include <algorithm>
#include <utility>

#include "platform/error.h"

namespace lodrt {

Usage::Usage(const Program& program, const Vars& results) : facts_(program.vars.size()) {
  for (const Var var : results) {
    LODRT_REQUIRE(var >= 0 && var < std::ssize(program.vars), "There is no variable {}.", var);
    LODRT_REQUIRE(program.vars[var].block == kRootBlock,
                  "\"{}\" cannot be fetched, as it exists only inside a step. Pass it to "
                  "rnn.output, or return it from its block.",
                  program.Name(var));
    facts_[var].leaves_block = true;
  }
  ForEachOp(program.ops, [&](const Op& op) { NoteNeeds(op); });

  for (Vars pending = results; !pending.empty();) {
    Facts& facts = facts_[pending.back()];
    pending.pop_back();
    if (std::exchange(facts.live, true)) continue;
    pending.insert(pending.end(), facts.needs.begin(), facts.needs.end());
    if (const Op* op = facts.needs_inputs_of) {
      pending.insert(pending.end(), op->inputs.begin(), op->inputs.end());
      for (const Var output : op->outputs) facts_[output].needs_inputs_of = nullptr;
    }
  }

  ForEachOp(program.ops, [&](const Op& op) {
    if (!IsLive(op)) return;
    for (const Var var : op.inputs) facts_[var].readers.push_back(&op);
    if (op.loop) NoteLoop(*op.loop);
    if (op.control) NoteControl(*op.control);
  });
}

bool Usage::IsLive(const Op& op) const {
  return std::ranges::any_of(op.outputs, [&](Var var) { return IsLive(var); });
}

const Op* Usage::SoleReader(Var var) const {
  return Readers(var).size() == 1 && !LeavesBlock(var) ? Readers(var).front() : nullptr;
}

void Usage::NoteNeeds(const Op& op) {
  if (op.control) {
    for (const auto& [var, sources] : Sources(op)) {
      Vars& needs = facts_[var].needs = sources.values;
      needs.insert(needs.end(), sources.predicates.begin(), sources.predicates.end());
    }
    return;
  }
  if (!op.loop) {
    for (const Var output : op.outputs) facts_[output].needs_inputs_of = &op;
    return;
  }
  // Each output of a loop needs only its own part of the step.
  const Loop& loop = *op.loop;
  if (loop.schedule.replayed) NoteNeeds(*loop.schedule.replayed);
  for (const auto& input : loop.step_inputs) facts_[input.inner].needs = {input.outer};
  for (const auto& input : loop.static_inputs) facts_[input.inner].needs = {input.outer};
  for (const auto& memory : loop.memories) {
    facts_[memory.inner].needs = {memory.initial, memory.update};
    facts_[memory.final].needs = {loop.table, memory.inner};
  }
  for (const auto& output : loop.stacked) facts_[output.outer].needs = {loop.table, output.inner};
  for (const auto& sum : loop.sums) {
    facts_[sum.outer].needs = {loop.table, sum.inner, sum.like == kNoVar ? sum.inner : sum.like};
  }
}

void Usage::NoteControl(const Control& control) {
  for (const Control::Block& block : control.blocks) {
    for (const Var result : block.results) facts_[result].leaves_block = true;
  }
}

void Usage::NoteLoop(const Loop& loop) {
  if (loop.schedule.replayed) NoteLoop(*loop.schedule.replayed->loop);
  for (const auto& input : loop.step_inputs) facts_[input.inner].variance = Variance::kPerStep;
  for (const auto& memory : loop.memories) {
    facts_[memory.inner].variance = Variance::kLoopCarried;
    if (!IsLive(memory.inner)) continue;
    facts_[memory.update].feeds_memory = true;
    facts_[memory.update].leaves_block = true;
  }
  for (const auto& output : loop.stacked) facts_[output.inner].leaves_block |= IsLive(output.outer);
  for (const auto& sum : loop.sums) facts_[sum.inner].leaves_block |= IsLive(sum.outer);

  for (const auto& op : loop.ops) {
    Variance variance = Variance::kInvariant;
    for (const Var input : op->inputs) variance = std::max(variance, VarianceOf(input));
    for (const Var output : op->outputs) facts_[output].variance = variance;
  }
  for (size_t i = loop.ops.size(); i-- > 0;) {
    Op* op = loop.ops[i].get();
    if (std::ranges::none_of(op->outputs, [&](Var var) { return FeedsMemory(var); })) continue;
    for (const Var input : op->inputs) facts_[input].feeds_memory = true;
  }
}

}  // namespace lodrt
