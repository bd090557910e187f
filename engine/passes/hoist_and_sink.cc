// Takes out of a step whatever need not run there. What depends on no memory runs before the
// steps, and what no memory depends on runs after them, in both cases on the rows of many steps
// at once.

#include <algorithm>
#include <set>

#include "engine/pipeline.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

// Rows of different steps can be put together only if they are plain rows, with no LoD.
bool IsMovable(const Program& program, const Op& op) {
  return op.def->works_on_rows() &&
         std::ranges::all_of(op.inputs, [&](Var var) { return program.Type(var).depth <= 0; });
}

void AssignStages(const Program& program, Loop& loop) {
  std::set<Var> made_by_steps;
  std::set<Var> read_by_steps;
  for (const auto& memory : loop.memories) {
    made_by_steps.insert(memory.inner);
    read_by_steps.insert(memory.update);
  }
  const auto any_in = [](const Vars& vars, const std::set<Var>& set) {
    return std::ranges::any_of(vars, [&](Var var) { return set.contains(var); });
  };

  for (const auto& op : loop.ops) {
    if (IsMovable(program, *op) && !any_in(op->inputs, made_by_steps)) {
      op->stage = Stage::kBefore;
    } else {
      made_by_steps.insert(op->outputs.begin(), op->outputs.end());
    }
  }
  for (size_t i = loop.ops.size(); i-- > 0;) {
    Op* op = loop.ops[i].get();
    if (op->stage == Stage::kBefore) continue;
    if (IsMovable(program, *op) && !any_in(op->outputs, read_by_steps)) {
      op->stage = Stage::kAfter;
    } else {
      read_by_steps.insert(op->inputs.begin(), op->inputs.end());
    }
  }
  std::ranges::stable_sort(loop.ops, {}, [](const auto& op) { return op->stage; });
}

// For the other memories, a sequence's last step need not compute the update.
std::vector<int64_t> ReadFinals(const Usage& usage, const Loop& loop) {
  std::vector<int64_t> memories;
  for (int64_t i = 0; i < std::ssize(loop.memories); ++i) {
    if (usage.IsLive(loop.memories[i].final)) memories.push_back(i);
  }
  return memories;
}

void AssignStages(const Program& program, const Usage& usage, Ops& ops) {
  for (const auto& op : ops) {
    if (op->loop) {
      AssignStages(program, *op->loop);
      op->attrs["read_finals"] = ReadFinals(usage, *op->loop);
    }
    for (Ops* block : op->Blocks()) AssignStages(program, usage, *block);
  }
}

const bool kRegistered = RegisterPass(PassId::kHoistAndSink, [](Graph& graph, const Device&) {
  graph = Rewriter(graph).Run();
  AssignStages(graph.program, Usage(graph.program, graph.results), graph.program.ops);
});

}  // namespace
}  // namespace lodrt
