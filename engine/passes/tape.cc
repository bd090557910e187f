// The pass that lets a loop and its gradient share the saved values where they lie.
//
// An ordinary output is scattered into batch order, and gathered again by its reader. A tape stays
// in the order of the steps that wrote it: each chunk works straight on its part. The gradient then
// retraces the forward loop's threads, groups and chunks, from the last step to the first.
// The two loops get the attributes `writes_tapes` and `reads_tapes`, which list those stacked
// outputs and step inputs.

#include <algorithm>
#include <set>

#include "engine/pipeline.h"
#include "framework/ir/usage.h"

namespace lodrt {
namespace {

bool HasTapes(const Op& op) {
  return op.attrs.contains("writes_tapes") || op.attrs.contains("reads_tapes");
}

// A step of one operator takes many steps in one call, which is worth more than a tape.
bool IsWorthRetracing(const Loop& loop) {
  return std::ranges::count(loop.ops, Stage::kStep, &Op::stage) > 1;
}

void Pair(const Program& program, const Usage& usage, Op& forward, Op& gradient) {
  const Loop& writer = *forward.loop;
  const Loop& reader = *gradient.loop;
  if (HasTapes(forward) || HasTapes(gradient) || writer.table != reader.table ||
      writer.reverse == reader.reverse || writer.memories.empty() || reader.memories.empty())
    return;
  std::vector<int64_t> written;
  std::vector<int64_t> read;
  std::set<Var> taped;
  for (int64_t i = 0; i < std::ssize(writer.stacked); ++i) {
    const auto [outer, inner] = writer.stacked[i];
    const auto input = std::ranges::find(reader.step_inputs, outer, &Loop::Binding::outer);
    if (usage.SoleReader(outer) != &gradient || input == reader.step_inputs.end() ||
        program.Type(inner).depth != 0 || !taped.insert(inner).second)
      continue;
    written.push_back(i);
    read.push_back(input - reader.step_inputs.begin());
  }
  if (written.empty()) return;
  forward.attrs["writes_tapes"] = written;
  gradient.attrs["reads_tapes"] = read;
}

void PairLoops(const Program& program, const Usage& usage, const Ops& ops) {
  for (const auto& op : ops) {
    for (const Ops* block : op->Blocks()) PairLoops(program, usage, *block);
    if (!op->loop || !op->origin.is_gradient || !IsWorthRetracing(*op->loop)) continue;
    for (const auto& input : op->loop->step_inputs) {
      Op* forward = program.vars[input.outer].producer;
      if (forward != nullptr && forward->loop) Pair(program, usage, *forward, *op);
    }
  }
}

// On a GPU, retracing would add a launch to each step at which sequences join.
const bool kRegistered = RegisterPass(PassId::kTape, [](Graph& graph, const Device& device) {
  if (device.kind() == DeviceKind::kCpu)
    PairLoops(graph.program, Usage(graph.program, graph.results), graph.program.ops);
});

}  // namespace
}  // namespace lodrt
