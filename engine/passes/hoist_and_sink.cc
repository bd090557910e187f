// Takes out of a step whatever need not run there. What depends on no memory runs before the
// steps, and what no memory depends on runs after them, in both cases on the rows of many steps
// at once. Arithmetic on large values stays in the step, where they never leave the cache.

#include <algorithm>
#include <set>

#include "engine/passes/large_values.h"
#include "engine/passes/passes.h"
#include "engine/row_program/row_program.h"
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

bool AnyIn(const Vars& vars, const std::set<Var>& set) {
  return std::ranges::any_of(vars, [&](Var var) { return set.contains(var); });
}

// What products with weights read, if they need no memory. Hoisting those pays at any size.
std::set<Var> ReadByEarlyProducts(const Usage& usage, const Loop& loop) {
  std::set<Var> read;
  for (size_t i = loop.ops.size(); i-- > 0;) {
    const Op& op = *loop.ops[i];
    const bool is_early = op.def->product && op.def->op_class == OpClass::kRowWise &&
                          usage.VarianceOf(op.outputs[0]) != Variance::kLoopCarried;
    if (is_early || AnyIn(op.outputs, read)) read.insert(op.inputs.begin(), op.inputs.end());
  }
  return read;
}

std::vector<Stage> ChooseStages(const Program& program, const Usage& usage, const Loop& loop) {
  std::set<Var> made_by_steps;
  std::set<Var> read_by_steps;
  for (const auto& memory : loop.memories) {
    made_by_steps.insert(memory.inner);
    read_by_steps.insert(memory.update);
  }
  const LargeValues large(program, loop);
  const std::set<Var> early = ReadByEarlyProducts(usage, loop);

  std::vector<Stage> stages(loop.ops.size(), Stage::kStep);
  for (size_t i = 0; i < loop.ops.size(); ++i) {
    const Op& op = *loop.ops[i];
    const bool stays = CanLower(program, op) && !AnyIn(op.outputs, early) &&
                       (large.HasAny(op.inputs) || large.HasAny(op.outputs));
    if (IsMovable(program, op) && !stays && !AnyIn(op.inputs, made_by_steps)) {
      stages[i] = Stage::kBefore;
    } else {
      made_by_steps.insert(op.outputs.begin(), op.outputs.end());
    }
  }
  for (size_t i = loop.ops.size(); i-- > 0;) {
    const Op& op = *loop.ops[i];
    if (stages[i] == Stage::kBefore) continue;
    const bool stays = CanLower(program, op) && large.HasAny(op.inputs);
    if (IsMovable(program, op) && !stays && !AnyIn(op.outputs, read_by_steps)) {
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
      editor.Schedule(*op.loop, ChooseStages(graph.program, usage, *op.loop),
                      UnreadFinals(usage, *op.loop));
  });
}

}  // namespace lodrt
