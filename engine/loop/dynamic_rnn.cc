// dynamic_rnn: runs a step block along the sequences of a rank table. LoopBuilder builds it, and
// autodiff gives it its gradient, so it has no rules here.

#include "engine/loop/loop_worker.h"
#include "framework/ir/op_registry.h"
#include "operators/primitives/move.h"
#include "platform/float_mode.h"

namespace lodrt {
namespace {

void CheckInputs(const LoopPlan& plan, const Frame& frame, const RankTable& table) {
  const Program& program = plan.program;
  const auto check = [&](Var var, const LoD& levels, const char* role, const char* mend) {
    const LoDTensor& tensor = frame.Tensor(var);
    LODRT_REQUIRE(!tensor.has_rows() || tensor.lod().StartsWith(levels),
                  "the step input \"{}\" and the {} \"{}\" have different sequences, {}. {}",
                  program.Name(program.vars[plan.loop.table].producer->inputs[0]), role,
                  program.Name(var), table.lod().DescribeDifference(tensor.lod()), mend);
  };
  if (plan.replayed) CheckInputs(*plan.replayed, frame, table);
  for (const auto& input : plan.loop.step_inputs) {
    if (plan.retraces && plan.IsTape(input.outer)) continue;
    check(input.outer, table.lod(), "step input",
          "Each sequence needs one length in all step inputs.");
  }
  const LoD outer = table.lod().Outer(plan.level);
  const char* mend = "It needs one entry for each sequence.";
  for (const auto& input : plan.loop.static_inputs) check(input.outer, outer, "static input", mend);
  for (const auto& memory : plan.loop.memories)
    check(memory.initial, outer, "initial memory", mend);
}

// The order of a tape's rows depends on how its writer shared out the sequences. So the writer
// hands that on, and the reader does the same.
int ChooseParts(const LoopPlan& plan, const KernelArgs& args, const RankTable& table) {
  const Var layout = plan.loop.schedule.tape_layout;
  if (plan.retraces && !plan.replayed) return std::get<TapeLayout>(args.frame.Get(layout)).parts;
  const int parts = args.context.ThreadsFor(table.offsets().back(), plan.row_cost);
  if (layout != kNoVar) args.frame.Set(layout, TapeLayout{parts});
  return parts;
}

// Makes the outputs that workers write straight into.
void AllocateOutputs(const LoopPlan& plan, const Device& device, Frame& frame,
                     const RankTable& table) {
  const auto allocate = [&](Var var, int64_t rows, const LoD& lod) {
    const VarType& type = plan.program.Type(var);
    if (type.depth != lod.depth()) return;
    frame.Set(var, device.Empty(type.dtype, type.shape, rows, lod));
  };
  const LoD outer = table.lod().Outer(plan.level);
  for (const auto& output : plan.loop.stacked)
    allocate(output.outer, table.offsets().back(), table.lod());
  for (const auto& memory : plan.loop.memories)
    allocate(memory.final, std::ssize(table.items()), outer);
  for (const auto& sum : plan.loop.sums) allocate(sum.outer, std::ssize(table.items()), outer);
}

// In the order of the workers, so the same threads always give the same sums.
void JoinPartials(const LoopPlan& plan, const RunContext& context, Frame& frame,
                  const RankTable& table, std::vector<LoopPartial>& partials) {
  const auto assemble = [&](Var outer, Var inner, const LoD& lod, auto LoopPartial::*list,
                            size_t i) {
    std::vector<Piece> pieces;
    for (LoopPartial& partial : partials)
      std::ranges::move((partial.*list)[i], std::back_inserter(pieces));
    frame.Set(outer, Assemble(context, plan.program.Type(inner), lod, std::move(pieces)));
  };
  for (size_t i = 0; i < plan.stacked.size(); ++i) {
    const auto& [outer, inner] = plan.loop.stacked[i];
    if (plan.stacked[i] == LoopPlan::kNoSlot)
      assemble(outer, inner, table.lod(), &LoopPartial::stacked, i);
  }
  for (auto& [var, total] : partials.front().totals) {
    for (size_t i = 1; i < partials.size(); ++i) {
      Accumulate(context, total.data(), partials[i].totals.at(var).data(), total.dtype(),
                 total.size());
    }
  }
  for (size_t i = 0; i < plan.sums.size(); ++i) {
    const Loop::Sum& sum = plan.loop.sums[i];
    if (sum.like == kNoVar) {
      frame.Set(sum.outer, partials.front().totals.at(sum.inner));
    } else if (plan.sums[i].term == LoopPlan::kNoSlot) {
      assemble(sum.outer, sum.inner, table.lod().Outer(plan.level), &LoopPartial::sums, i);
    }
  }
}

void Run(const LoopPlan& plan, const KernelArgs& args) {
  const RunContext& context = args.context;
  const RankTable& table = *std::get<RankTablePtr>(args.frame.Get(plan.loop.table));
  CheckInputs(plan, args.frame, table);
  const int parts = ChooseParts(plan, args, table);
  AllocateOutputs(plan, context.device, args.frame, table);

  // Threads that get no sequences of their own share the columns of the products.
  const std::vector<RankRange> ranges = ShareOut(table, parts);
  std::vector<int64_t> rows_before = {0};
  for (const RankRange range : ranges) rows_before.push_back(rows_before.back() + CountRows(range));
  const int workers = static_cast<int>(ranges.size());
  const RunContext share = context.Share(workers);
  std::vector<LoopPartial> partials(workers);
  RunTasks(workers, context.run_threads, [&](int i) {
    partials[i] = RunSequences(plan, share, args.frame, ranges[i], rows_before[i]);
  });
  JoinPartials(plan, context, args.frame, table, partials);
}

Kernel MakeKernel(const KernelSpec& spec) {
  return [plan = std::make_shared<const LoopPlan>(spec),
          flushes = spec.settings.optimize &&
                    spec.device.kind() == DeviceKind::kCpu](const KernelArgs& args) {
    const FloatMode mode(flushes ? FloatMode::FlushingDenormals() : FloatMode::Current());
    Run(*plan, args);
  };
}

const auto kDynamicRnn = DefineOp("dynamic_rnn").PlannedKernel(MakeKernel);

}  // namespace
}  // namespace lodrt
