// Lets a loop and its gradient share the saved values where they lie, as tapes. LoopSchedule in
// framework/ir/program.h says what a tape is.

#include <algorithm>
#include <set>

#include "engine/passes/passes.h"
#include "framework/ir/editor.h"
#include "framework/ir/usage.h"

namespace lodrt {
namespace {

bool CanTake(const Loop& loop) {
  return loop.schedule.tape_role == LoopSchedule::TapeRole::kNone && !loop.memories.empty();
}

// A step of one operator takes many steps in one call, which is worth more than a tape.
bool IsWorthRetracing(const Loop& loop) {
  return std::ranges::count(loop.ops, Stage::kStep, &Op::stage) > 1;
}

void AddTapes(Program& program, const Usage& usage, Op& gradient) {
  const Loop& reader = *gradient.loop;
  std::vector<SavedValue> saved = SavedValues(reader);
  if (saved.empty()) return;
  const Loop& writer = *reader.gradient_of;
  if (!CanTake(writer) || !CanTake(reader) || !IsWorthRetracing(reader)) return;

  // Any other reader would need the rows in batch order.
  std::set<Var> taped;
  std::erase_if(saved, [&](const SavedValue& value) {
    const auto [outer, inner] = writer.stacked[value.output];
    return usage.SoleReader(outer) != &gradient || program.Type(inner).depth != 0 ||
           !taped.insert(inner).second;
  });
  if (saved.empty()) return;
  Op& forward = *program.vars[writer.stacked.front().outer].producer;
  Editor(program).AddTapes(forward, gradient, saved);
}

void TapeBlock(Program& program, const Usage& usage, const Ops& ops) {
  for (const auto& op : ops) {
    for (const Ops* block : op->Blocks()) TapeBlock(program, usage, *block);
    if (op->loop) AddTapes(program, usage, *op);
  }
}

}  // namespace

void Tape(Graph& graph) {
  TapeBlock(graph.program, Usage(graph.program, graph.results), graph.program.ops);
}

}  // namespace lodrt
