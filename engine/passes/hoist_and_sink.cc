// Takes out of a step whatever need not run there. What depends on no memory runs before the
// steps, and what no memory depends on runs after them, in both cases on the rows of many steps
// at once.

#include <algorithm>
#include <set>

#include "engine/passes/passes.h"
#include "framework/ir/editor.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/usage.h"

namespace lodrt {
namespace {

// Rows of different steps can be put together only if they are plain rows, with no LoD.
bool IsMovable(const Program& program, const Op& op) {
  return op.def->works_on_rows() &&
         std::ranges::all_of(op.inputs, [&](Var var) { return program.Type(var).depth <= 0; });
}

std::vector<Stage> ChooseStages(const Program& program, const Loop& loop) {
  std::set<Var> made_by_steps;
  std::set<Var> read_by_steps;
  for (const auto& memory : loop.memories) {
    made_by_steps.insert(memory.inner);
    read_by_steps.insert(memory.update);
  }
  const auto any_in = [](const Vars& vars, const std::set<Var>& set) {
    return std::ranges::any_of(vars, [&](Var var) { return set.contains(var); });
  };

  std::vector<Stage> stages(loop.ops.size(), Stage::kStep);
  for (size_t i = 0; i < loop.ops.size(); ++i) {
    const Op& op = *loop.ops[i];
    if (IsMovable(program, op) && !any_in(op.inputs, made_by_steps)) {
      stages[i] = Stage::kBefore;
    } else {
      made_by_steps.insert(op.outputs.begin(), op.outputs.end());
    }
  }
  for (size_t i = loop.ops.size(); i-- > 0;) {
    const Op& op = *loop.ops[i];
    if (stages[i] == Stage::kBefore) continue;
    if (IsMovable(program, op) && !any_in(op.outputs, read_by_steps)) {
      stages[i] = Stage::kAfter;
    } else {
      read_by_steps.insert(op.inputs.begin(), op.inputs.end());
    }
  }
  return stages;
}

std::vector<size_t> UnreadFinals(const Usage& usage, const Loop& loop) {
  std::vector<size_t> memories;
  for (size_t i = 0; i < loop.memories.size(); ++i) {
    if (!usage.IsLive(loop.memories[i].final)) memories.push_back(i);
  }
  return memories;
}

}  // namespace

void HoistAndSink(Graph& graph) {
  const Usage usage(graph.program, graph.results);
  Editor editor(graph.program);
  ForEachOp(graph.program.ops, [&](const Op& op) {
    if (op.loop)
      editor.Schedule(*op.loop, ChooseStages(graph.program, *op.loop),
                      UnreadFinals(usage, *op.loop));
  });
}

}  // namespace lodrt
