#include "engine/loop/loop_plan.h"

#include <algorithm>
#include <set>

#include "engine/loop/limits.h"
#include "framework/ir/op_registry.h"

namespace lodrt {

LoopPlan::LoopPlan(const KernelSpec& spec)
    : program(spec.program), loop(*spec.op.loop), level(program.Type(loop.table).depth) {
  for (const auto& memory : loop.memories)
    memory_slot_of_[memory.inner] = AddSlot(memory.inner, Storage::kMemory);
  for (const auto& input : loop.step_inputs) step_inputs.push_back(SlotOf(input.inner, true));
  for (const auto& input : loop.static_inputs) static_inputs.push_back(SlotOf(input.inner, true));
  for (const auto& output : loop.stacked) stacked.push_back(SlotOf(output.inner, true));
  for (const auto& memory : loop.memories) {
    const int carry = AddSlot(memory.inner, Storage::kSequence);
    const bool in_place = spec.device.kind() == DeviceKind::kCpu && CanUpdateInPlace(memory);
    if (in_place) slot_of_[memory.update] = carry;
    memories.push_back(
        {SlotOf(memory.inner, false), SlotOf(memory.update, !in_place), carry, kNoSlot,
         std::ranges::count(loop.memories, memory.inner, &Loop::Memory::update) > 0});
  }
  for (const auto& sum : loop.sums) {
    const int term = SlotOf(sum.inner, true);
    const bool per_sequence = term != kNoSlot && sum.like != kNoVar;
    sums.push_back({term, per_sequence ? AddSlot(sum.inner, Storage::kSequence) : term});
  }

  for (const auto& op : loop.ops) {
    Call call{CompiledOp({program, *op, spec.device, spec.settings}), {}, false};
    for (const Vars* vars : {&op->inputs, &op->outputs}) {
      for (const Var var : *vars) call.slots.push_back(SlotOf(var, op->stage != Stage::kStep));
    }
    for (const int slot : std::span(call.slots).subspan(op->inputs.size())) {
      if (slot != kNoSlot && slots[slot].storage == Storage::kTotal) call.totals.push_back(slot);
    }
    call.on_slots = call.op.has_row_kernel() && std::ranges::count(call.slots, kNoSlot) == 0;
    needs_frame |= !call.on_slots;
    max_operands = std::max(max_operands, call.slots.size());
    row_cost += call.op.row_cost();
    stages[static_cast<size_t>(op->stage)].push_back(std::move(call));
  }
  for (size_t i = 0; i < memories.size(); ++i) {
    const auto history = slot_of_.find(loop.memories[i].inner);
    if (history != slot_of_.end()) memories[i].history = history->second;
  }

  AddTapes(spec);
  limits = LimitsFor(program, retraces ? *loop.gradient_of : loop, spec.device);
  for (const size_t i : loop.schedule.unread_finals) memories[i].final_is_read = false;
  if (!loop.schedule.unread_finals.empty()) MarkDeadAtLastStep();

  if (spec.settings.optimize && !needs_frame && std::ranges::none_of(memories, &Memory::eager)) {
    std::vector<KernelSpec> step;
    for (const Call& call : calls(Stage::kStep))
      step.push_back({program, call.op.op(), spec.device, spec.settings});
    fused_steps = FuseSteps(step);
  }
}

// A small state gains nothing, and would keep a row program from taking many steps as one tile.
bool LoopPlan::CanUpdateInPlace(const Loop::Memory& memory) const {
  constexpr int64_t kMinWidth = 256;
  const Op* maker = program.vars[memory.update].producer;
  const auto updates = [&](Var var) {
    return std::ranges::count(loop.memories, var, &Loop::Memory::update);
  };
  if (program.Type(memory.inner).width() < kMinWidth || maker == nullptr ||
      !maker->Is("row_program") || maker->stage != Stage::kStep || updates(memory.update) > 1 ||
      updates(memory.inner) > 0 ||
      std::ranges::count(loop.stacked, memory.update, &Loop::Binding::inner) > 0 ||
      std::ranges::count(loop.sums, memory.update, &Loop::Sum::inner) > 0) {
    return false;
  }
  const auto place = [](const Vars& vars, Var var) {
    return static_cast<int>(std::ranges::find(vars, var) - vars.begin());
  };
  bool overwritten = false;
  for (const auto& op : loop.ops) {
    const auto reads = [&](Var var) { return std::ranges::count(op->inputs, var) > 0; };
    if (op->stage == Stage::kAfter && reads(memory.update)) return false;
    // Another kind of operator may hand on the very rows that it was given.
    if (op->stage == Stage::kStep && reads(memory.inner) &&
        (overwritten || !op->def->works_on_rows())) {
      return false;
    }
    overwritten = overwritten || op.get() == maker;
  }
  return RowProgramOf(*maker).CanOverwrite(place(maker->inputs, memory.inner),
                                           place(maker->outputs, memory.update));
}

void LoopPlan::AddTapes(const KernelSpec& spec) {
  if (const Op* writer = loop.schedule.replayed.get())
    replayed = std::make_unique<LoopPlan>(KernelSpec{program, *writer, spec.device, spec.settings});
  retraces = replayed != nullptr || loop.schedule.tape_role == LoopSchedule::TapeRole::kReads;
  for (const size_t i : loop.schedule.tapes) {
    tapes.push_back(retraces ? Tape{step_inputs[i], loop.step_inputs[i].outer}
                             : Tape{stacked[i], loop.stacked[i].outer});
    slots[tapes.back().slot].storage = Storage::kTape;
  }
}

void LoopPlan::MarkDeadAtLastStep() {
  std::set<Var> for_all_rows;
  for (size_t i = 0; i < loop.memories.size(); ++i) {
    if (memories[i].final_is_read) for_all_rows.insert(loop.memories[i].update);
  }
  for (const auto& output : loop.stacked) for_all_rows.insert(output.inner);
  for (const auto& sum : loop.sums) for_all_rows.insert(sum.inner);
  for (const Stage stage : {Stage::kAfter, Stage::kStep}) {
    std::vector<Call>& list = stages[static_cast<size_t>(stage)];
    for (auto call = list.rbegin(); call != list.rend(); ++call) {
      const Op& op = call->op.op();
      // An operator on integers may have ids to check.
      call->only_feeds_next_step =
          stage == Stage::kStep && call->on_slots &&
          std::ranges::all_of(op.inputs,
                              [&](Var var) { return IsFloat(program.Type(var).dtype); }) &&
          std::ranges::none_of(op.outputs, [&](Var var) { return for_all_rows.contains(var); });
      if (!call->only_feeds_next_step) for_all_rows.insert(op.inputs.begin(), op.inputs.end());
    }
  }
}

int LoopPlan::AddSlot(Var var, Storage storage) {
  const VarType& type = program.Type(var);
  slots.push_back({var, storage, type.width(), type.width() * SizeOf(type.dtype)});
  return static_cast<int>(slots.size()) - 1;
}

int LoopPlan::SlotOf(Var var, bool whole_chunk) {
  const VarType& type = program.Type(var);
  if (!type.is_tensor() || type.depth > 0) {
    needs_frame = true;
    return kNoSlot;
  }
  if (!whole_chunk && memory_slot_of_.contains(var)) return memory_slot_of_[var];
  if (!slot_of_.contains(var)) {
    const Storage rowless = program.IsShared(var) ? Storage::kShared : Storage::kTotal;
    slot_of_[var] = AddSlot(var, type.has_rows() ? Storage::kSequence : rowless);
  }
  if (whole_chunk && type.has_rows()) slots[slot_of_[var]].storage = Storage::kChunk;
  return slot_of_[var];
}

}  // namespace lodrt
