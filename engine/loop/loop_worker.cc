#include "engine/loop/loop_worker.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/loop/step_sum_kernels.h"
#include "framework/debug/bad_values.h"
#include "operators/primitives/launch.h"
#include "operators/primitives/move.h"
#include "operators/primitives/running_total.h"
#include "platform/error.h"
#include "platform/interrupt.h"

namespace lodrt {
namespace {

using Storage = LoopPlan::Storage;
constexpr int kNoSlot = LoopPlan::kNoSlot;

class Worker {
 public:
  Worker(const LoopPlan& plan, const RunContext& context, const Frame& outer, int64_t max_sequences,
         int64_t max_rows, bool is_replayed = false)
      : plan_(plan),
        is_replayed_(is_replayed),
        loop_(plan.loop),
        context_(context),
        device_(context.device),
        outer_(outer),
        schedule_(*std::get<RankTablePtr>(outer.Get(loop_.table)), loop_.reverse != plan.retraces,
                  max_rows),
        frame_(plan.needs_frame ? plan.program.vars.size() : 0),
        views_(plan.max_operands),
        deep_statics_(loop_.static_inputs.size()) {
    result_.stacked.resize(loop_.stacked.size());
    result_.sums.resize(loop_.sums.size());
    LayOutSlots(max_sequences, max_rows);
    if (plan.replayed)
      replayer_ =
          std::make_unique<Worker>(*plan.replayed, context, outer, max_sequences, max_rows, true);
  }

  // Steps `sequences` together, from their first step to the last of the longest.
  void RunGroup(RankRange sequences, int64_t rows_before) {
    const DeviceIndex group = StartGroup(sequences);
    if (replayer_) replayer_->TakeCheckpoints(sequences);
    for (schedule_.Start(sequences, plan_.retraces); schedule_.NextChunk();) {
      if (replayer_) replayer_->ReplayLastChunk();
      RunChunk(rows_before);
      StoreChunk(rows_before);
    }
    FinishGroup(group);
  }

  LoopPartial TakeResult() {
    for (auto& [slot, total] : totals_) total.Settle();
    return std::move(result_);
  }

 private:
  struct Place {
    View view;
    int64_t advance;  // Bytes from a row of the chunk to the next. 0 unless it spans the chunk.
    std::byte* home;  // In the workspace.
  };

  std::byte* At(int slot, int64_t chunk_row = 0) const {
    return places_[slot].view.data + chunk_row * places_[slot].advance;
  }
  int64_t RowBytes(int slot) const { return plan_.slots[slot].row_bytes; }
  const VarType& TypeOf(int slot) const { return plan_.program.Type(plan_.slots[slot].var); }

  // All slots with rows share one allocation, which serves every group and chunk.
  void LayOutSlots(int64_t max_sequences, int64_t max_rows) {
    // The gap keeps buffers whose sizes are powers of two from sharing cache sets row by row.
    const auto bytes = [&](const LoopPlan::Slot& slot) -> int64_t {
      if (slot.storage != Storage::kChunk && slot.storage != Storage::kSequence) return 0;
      const int64_t rows = slot.storage == Storage::kChunk ? max_rows : max_sequences;
      return RoundUp(rows * slot.row_bytes, kAlignment) + 3 * kAlignment;
    };
    int64_t total = 0;
    for (const auto& slot : plan_.slots) total = std::min(total + bytes(slot), INT64_MAX / 2);
    workspace_ = device_.pool().Allocate(total);

    std::byte* next = workspace_.get();
    for (const auto& slot : plan_.slots) {
      View view{next, slot.width};
      next += bytes(slot);
      if (slot.storage == Storage::kShared) {
        view = View::Of(outer_.Tensor(slot.var));
      } else if (slot.storage == Storage::kTotal) {
        const VarType& type = plan_.program.Type(slot.var);
        view = View::Of(result_.totals[slot.var] = device_.Zeros(type.dtype, type.shape, kRowless));
        totals_.try_emplace(static_cast<int>(places_.size()), context_, view.data, type.dtype,
                            type.width());
      }
      const bool spans_chunk = slot.storage == Storage::kChunk || slot.storage == Storage::kTape;
      places_.push_back({view, spans_chunk ? slot.row_bytes : 0, view.data});
    }
  }

  DeviceIndex StartGroup(RankRange sequences) {
    group_.clear();
    for (const auto& item : sequences) group_.push_back(item.index);
    DeviceIndex group(device_, group_);
    const int64_t count = group.size();
    MoveBatch moves(context_);
    for (size_t i = 0; i < loop_.memories.size(); ++i) {
      const LoDTensor& initial = outer_.Tensor(loop_.memories[i].initial);
      const int64_t bytes = initial.row_bytes();
      moves.Move(At(plan_.memories[i].carry), {bytes}, initial.data(),
                 {initial.has_rows() ? bytes : 0, group.data()}, count, bytes);
    }
    moves.Finish();
    for (size_t i = 0; i < loop_.static_inputs.size(); ++i) {
      if (plan_.static_inputs[i] != kNoSlot) continue;
      const auto& [outer, inner] = loop_.static_inputs[i];
      deep_statics_[i] = TakeEntries(context_, outer_.Tensor(outer), plan_.level, group_);
      frame_.Set(inner, deep_statics_[i]);
    }
    for (size_t i = 0; i < loop_.sums.size(); ++i) {
      const int total = plan_.sums[i].total;
      if (total == kNoSlot) {
        const LoDTensor& like = frame_.Tensor(loop_.sums[i].like);
        const LoDTensor zeros = device_.Zeros(like.dtype(), like.shape(), like.rows(), like.lod());
        result_.sums[i].push_back({zeros, group_});
        group_totals_.try_emplace(i, context_, zeros.data(), zeros.dtype(), zeros.size());
      } else if (loop_.sums[i].like != kNoVar) {
        device_.Zero(At(total), count * RowBytes(total));
        group_totals_.try_emplace(i, context_, At(total), TypeOf(total).dtype,
                                  count * plan_.slots[total].width);
      }
    }
    return group;
  }

  // Runs the steps just to keep the memories with which each chunk starts.
  void TakeCheckpoints(RankRange sequences) {
    StartGroup(sequences);
    for (schedule_.Start(sequences); schedule_.NextChunk();) {
      for (const auto& memory : plan_.memories) {
        const int64_t bytes = CarriedBytes(memory);
        device_.Copy(checkpoints_.emplace_back(device_.pool().Allocate(bytes)).get(),
                     At(memory.carry), bytes);
      }
      if (schedule_.continuing() > 0) RunChunk(0, /*only_memories=*/true);
    }
    schedule_.Start(sequences, /*backwards=*/true);
  }

  // Makes the outputs of the last chunk that still has a checkpoint.
  void ReplayLastChunk() {
    schedule_.NextChunk();
    for (size_t i = plan_.memories.size(); i-- > 0; checkpoints_.pop_back()) {
      const auto& memory = plan_.memories[i];
      device_.Copy(At(memory.carry), checkpoints_.back().get(), CarriedBytes(memory));
    }
    RunChunk(0);
  }

  int64_t CarriedBytes(const LoopPlan::Memory& memory) const {
    return schedule_.batch_sizes().front() * RowBytes(memory.carry);
  }

  std::byte* ReplayedRows(Var outer) const {
    const auto output = std::ranges::find(loop_.stacked, outer, &Loop::Binding::outer);
    return At(plan_.stacked[output - loop_.stacked.begin()]);
  }

  void FinishGroup(const DeviceIndex& group) {
    for (auto& [sum, total] : group_totals_) total.Settle();
    group_totals_.clear();
    MoveBatch moves(context_);
    for (size_t i = 0; i < loop_.memories.size(); ++i) {
      if (plan_.memories[i].final_is_read)
        Store(moves, loop_.memories[i].final, plan_.memories[i].carry, group);
    }
    for (size_t i = 0; i < loop_.sums.size(); ++i) {
      if (loop_.sums[i].like != kNoVar)
        Store(moves, loop_.sums[i].outer, plan_.sums[i].total, group);
    }
    moves.Finish();
  }

  void Load(MoveBatch& moves, int slot, Var outer, const DeviceIndex& rows) const {
    if (slot != kNoSlot) moves.Gather(At(slot), outer_.Tensor(outer).data(), rows, RowBytes(slot));
  }

  void Store(MoveBatch& moves, Var outer, int slot, const DeviceIndex& rows) const {
    if (slot != kNoSlot) moves.Scatter(outer_.Tensor(outer).data(), At(slot), rows, RowBytes(slot));
  }

  // Where the chunk has the rows of `outer` if they need no reordering, and otherwise null.
  std::byte* InOrder(Var outer, int slot, int64_t rows_before) const {
    if (slot == kNoSlot || (!plan_.IsTape(outer) && !schedule_.is_contiguous())) return nullptr;
    if (replayer_ && plan_.IsTape(outer)) return replayer_->ReplayedRows(outer);
    const int64_t row =
        plan_.IsTape(outer) ? rows_before + schedule_.rows_before() : schedule_.entries().front();
    return outer_.Tensor(outer).data() + row * RowBytes(slot);
  }

  // The chunk works straight on such rows. A slot that has several owners lies in one of them.
  void PlaceSlots(int64_t rows_before) {
    const auto place = [&](const std::vector<Loop::Binding>& bindings,
                           const std::vector<int>& slots) {
      for (size_t i = 0; i < slots.size(); ++i) {
        if (slots[i] == kNoSlot) continue;
        const Var outer = bindings[i].outer;
        std::byte* rows = InOrder(outer, slots[i], rows_before);
        if (plan_.slots[slots[i]].storage != Storage::kTape || plan_.IsTape(outer))
          places_[slots[i]].view.data = rows != nullptr ? rows : places_[slots[i]].home;
      }
    };
    if (!is_replayed_) place(loop_.stacked, plan_.stacked);
    place(loop_.step_inputs, plan_.step_inputs);
  }

  bool IsInPlace(Var outer, int slot, int64_t rows_before) const {
    return slot == kNoSlot || At(slot) == InOrder(outer, slot, rows_before);
  }

  void RunChunk(int64_t rows_before, bool only_memories = false) {
    CheckInterrupt();
    PlaceSlots(rows_before);
    const DeviceIndex& entries = entries_.emplace(device_, schedule_.entries());
    MoveBatch moves(context_);
    for (size_t i = 0; i < loop_.step_inputs.size(); ++i) {
      const Var outer = loop_.step_inputs[i].outer;
      if (!IsInPlace(outer, plan_.step_inputs[i], rows_before))
        Load(moves, plan_.step_inputs[i], outer, entries);
    }
    std::optional<DeviceIndex> sequences;
    for (size_t i = 0; i < loop_.static_inputs.size(); ++i) {
      if (!sequences) sequences.emplace(device_, schedule_.sequences());
      Load(moves, plan_.static_inputs[i], loop_.static_inputs[i].outer, *sequences);
    }
    moves.Finish();
    for (const auto& call : plan_.calls(Stage::kBefore)) RunCall(call, 0, entries.size());
    if (plan_.retraces) {
      RetraceSteps();
    } else {
      RunSteps(only_memories);
      CarryMemories();
    }
    if (only_memories) return;
    for (const auto& call : plan_.calls(Stage::kAfter)) RunCall(call, 0, entries.size());
  }

  void StoreChunk(int64_t rows_before) {
    MoveBatch moves(context_);
    for (size_t i = 0; i < loop_.stacked.size(); ++i) {
      const Var outer = loop_.stacked[i].outer;
      if (!IsInPlace(outer, plan_.stacked[i], rows_before))
        Store(moves, outer, plan_.stacked[i], *entries_);
    }
    moves.Finish();
    for (size_t i = 0; i < plan_.sums.size(); ++i) {
      if (plan_.sums[i].term == plan_.sums[i].total) continue;
      group_totals_.at(i).MakeRoomFor(std::ssize(schedule_.batch_sizes()));
      AddSteps(plan_.sums[i]);
    }
  }

  // A step's sequences are a prefix of those of the step before. So a memory reads that step's
  // update where it lies, and the steps copy nothing.
  //
  // A memory that is updated in place lives in its carry. If its history is kept, it moves along
  // that instead. Steps of 2, 2 and 1 rows then read and write:
  //   history[0:2] -> history[2:4],   history[2:4] -> carry,   carry -> carry
  void RunSteps(bool only_memories) {
    const FusedSteps* fused = context_.watcher == nullptr ? plan_.fused_steps.get() : nullptr;
    int64_t first = 0;
    int64_t previous = 0;
    const auto sizes = schedule_.batch_sizes();
    for (size_t step = 0; step < sizes.size(); ++step) {
      const int64_t rows = sizes[step];
      const bool none_end = step + 1 < sizes.size() && sizes[step + 1] == rows;
      for (const auto& memory : plan_.memories) {
        std::byte* value = first == 0 ? At(memory.carry) : At(memory.update, previous);
        places_[memory.value].view.data = value;
        const bool keeps_history = memory.eager() && (memory.feeds_memory || !only_memories);
        if (keeps_history && value != At(memory.history, first))
          device_.Copy(At(memory.history, first), value, rows * RowBytes(memory.value));
        if (!memory.in_place) continue;
        // Where it can, a step writes the next one's history itself.
        places_[memory.update].view.data =
            keeps_history && none_end ? At(memory.history, first + rows) : At(memory.carry);
      }
      if (fused != nullptr && fused->Pays(context_, rows))
        return fused->Run(context_, StepOperands(first), sizes.subspan(step));
      RunStep(first, rows, step + 1 < sizes.size() ? sizes[step + 1] : schedule_.continuing());
      previous = first;
      first += rows;
    }
  }

  // From the chunk's last step to its first, so sequences join rather than end. Their first
  // memories wait in the carry, where the others meet them.
  void RetraceSteps() {
    const auto sizes = schedule_.batch_sizes();
    int64_t first = std::ssize(schedule_.entries());
    for (const auto& memory : plan_.memories) {
      places_[memory.value].view.data = At(memory.carry);
      if (memory.in_place) places_[memory.update].view.data = At(memory.carry);
    }
    for (size_t step = sizes.size(); step-- > 0;) {
      const int64_t rows = sizes[step];
      first -= rows;
      for (const auto& memory : plan_.memories) {
        if (memory.history != kNoSlot)
          device_.Copy(At(memory.history, first), At(memory.value), rows * RowBytes(memory.value));
      }
      RunStep(first, rows, step == 0 && schedule_.rows_before() == 0 ? 0 : rows);
      const bool none_join = step > 0 && sizes[step - 1] == rows;
      for (const auto& memory : plan_.memories) {
        std::byte* update = At(memory.update, first);
        const bool stays = none_join || memory.in_place;
        if (!stays) device_.Copy(At(memory.carry), update, rows * RowBytes(memory.value));
        places_[memory.value].view.data = stays ? update : At(memory.carry);
      }
    }
  }

  // `continuing` of the rows have another step.
  void RunStep(int64_t first, int64_t rows, int64_t continuing) try {
    if (plan_.needs_frame) EnterDeepValues(schedule_.entries().subspan(first, rows));
    for (const LoopPlan::Call& call : plan_.calls(Stage::kStep))
      RunCall(call, first, call.only_feeds_next_step ? continuing : rows);
    if (plan_.needs_frame) KeepDeepValues(schedule_.entries().subspan(first, rows));
  } catch (BadValue& bad) {
    bad.LeaveStep(std::get<RankTablePtr>(outer_.Get(loop_.table))->lod(),
                  schedule_.entries().subspan(first, rows));
    throw;
  }

  // For the steps from the one that starts at row `first`, whose memories are in place.
  std::span<const StepOperand> StepOperands(int64_t first) {
    const auto floats = [&](int slot) { return reinterpret_cast<float*>(At(slot, first)); };
    step_operands_.clear();
    for (const LoopPlan::Call& call : plan_.calls(Stage::kStep)) {
      for (const int slot : call.slots) {
        const auto memory = std::ranges::find(plan_.memories, slot, &LoopPlan::Memory::value);
        const bool lags = memory != plan_.memories.end();
        const int later = lags ? memory->update : slot;
        step_operands_.push_back(
            {floats(slot), floats(later), places_[later].advance / int64_t{sizeof(float)}, lags});
      }
    }
    return step_operands_;
  }

  // Fills the histories that later work reads, and then moves each last update to the carry.
  void CarryMemories() const {
    MoveBatch moves(context_);
    const int64_t sequences = schedule_.batch_sizes().front();
    std::optional<DeviceIndex> previous_rows;
    for (const auto& memory : plan_.memories) {
      if (memory.history == kNoSlot || memory.eager()) continue;
      if (!previous_rows) previous_rows.emplace(device_, schedule_.previous_rows());
      const int64_t bytes = RowBytes(memory.value);
      moves.Move(At(memory.history), {bytes}, At(memory.carry), {bytes}, sequences, bytes);
      moves.Gather(At(memory.history, sequences), At(memory.update), *previous_rows, bytes);
    }
    moves.Finish();

    std::optional<DeviceIndex> last_rows;
    for (const auto& memory : plan_.memories) {
      if (memory.in_place || (!memory.final_is_read && schedule_.continuing() == 0)) continue;
      if (!last_rows) last_rows.emplace(device_, schedule_.last_rows());
      moves.Gather(At(memory.carry), At(memory.update), *last_rows, RowBytes(memory.value));
    }
    moves.Finish();
  }

  void AddSteps(const LoopPlan::Sum& sum) const {
    const DeviceIndex sizes(device_, schedule_.batch_sizes());
    const int64_t width = plan_.slots[sum.term].width;
    VisitFloat(TypeOf(sum.term).dtype, [&]<typename T>() {
      ForRows(
          context_, {schedule_.batch_sizes().front(), width, 4 * sizes.size()},
          kernels::AddSteps<T>{places_[sum.total].view.Row<T>(0), places_[sum.term].view.Row<T>(0),
                               sizes.data(), sizes.size(), width});
    });
  }

  void RunCall(const LoopPlan::Call& call, int64_t first, int64_t rows) {
    for (const int slot : call.totals)
      totals_.at(slot).MakeRoomFor(1 + rows / RunningTotal::kRowsInTerm);
    if (!call.on_slots) return RunOnFrame(call, first, rows);
    if (rows == 0) return;
    for (size_t i = 0; i < call.slots.size(); ++i) {
      views_[i] = {At(call.slots[i], first), places_[call.slots[i]].view.stride};
    }
    const auto views = std::span(views_).first(call.slots.size());
    const size_t inputs = call.op.op().inputs.size();
    call.op.RunRows({context_, views.first(inputs), views.subspan(inputs), rows});
  }

  void RunOnFrame(const LoopPlan::Call& call, int64_t first, int64_t rows) {
    const Op& op = call.op.op();
    auto slot = call.slots.begin();
    for (const Var var : op.inputs) {
      const VarType& type = plan_.program.Type(var);
      if (!type.has_rows()) {
        frame_.Refer(var, outer_.Get(var));
      } else if (*slot != kNoSlot) {
        frame_.Set(var, LoDTensor(type.dtype, type.shape, rows, {}, Borrow(At(*slot, first))));
      }
      ++slot;
    }
    call.op.Run(context_, frame_);
    for (const Var var : op.outputs) {
      const auto* made = std::get_if<LoDTensor>(&frame_.Get(var));
      LODRT_REQUIRE(made == nullptr || !made->has_rows() || made->NumEntries(0) == rows,
                    "{} changes the number of a step's sequences.", op.type());
      if (*slot != kNoSlot) {
        const LoDTensor& value = frame_.Tensor(var);
        value.has_rows()
            ? device_.Copy(At(*slot, first), value.data(), value.bytes())
            : Accumulate(context_, At(*slot), value.data(), value.dtype(), value.size());
      }
      ++slot;
    }
  }

  void EnterDeepValues(std::span<const int64_t> entries) {
    for (size_t i = 0; i < loop_.step_inputs.size(); ++i) {
      if (plan_.step_inputs[i] != kNoSlot) continue;
      const auto& [outer, inner] = loop_.step_inputs[i];
      frame_.Set(inner, TakeEntries(context_, outer_.Tensor(outer), plan_.level + 1, entries));
    }
    for (size_t i = 0; i < loop_.static_inputs.size(); ++i) {
      const Var inner = loop_.static_inputs[i].inner;
      if (plan_.static_inputs[i] == kNoSlot &&
          frame_.Tensor(inner).NumEntries(0) != std::ssize(entries)) {
        frame_.Set(inner, SliceSamples(deep_statics_[i], 0, std::ssize(entries)));
      }
    }
  }

  void KeepDeepValues(std::span<const int64_t> entries) {
    for (size_t i = 0; i < loop_.stacked.size(); ++i) {
      if (plan_.stacked[i] != kNoSlot) continue;
      // A value that only regroups a slot's rows borrows them, and the next step overwrites those.
      const LoDTensor& value = frame_.Tensor(loop_.stacked[i].inner);
      result_.stacked[i].push_back({value.buffer().use_count() == 0 ? device_.Clone(value) : value,
                                    {entries.begin(), entries.end()}});
    }
    for (size_t i = 0; i < loop_.sums.size(); ++i) {
      if (plan_.sums[i].term != kNoSlot) continue;
      const Loop::Sum& sum = loop_.sums[i];
      const LoDTensor& term = frame_.Tensor(sum.inner);
      LODRT_REQUIRE(term.lod() == frame_.Tensor(sum.like).lod(),
                    "\"{}\" does not have the rows of \"{}\".", plan_.program.Name(sum.inner),
                    plan_.program.Name(sum.like));
      group_totals_.at(i).MakeRoomFor(1);
      Accumulate(context_, result_.sums[i].back().samples.data(), term.data(), term.dtype(),
                 term.size());
    }
  }

  const LoopPlan& plan_;
  const bool is_replayed_;  // Whether its outputs stay in the chunk, for the gradient that runs it.
  const Loop& loop_;
  const RunContext& context_;
  const Device& device_;
  const Frame& outer_;

  Schedule schedule_;
  Frame frame_;
  Buffer workspace_;
  std::vector<Place> places_;
  std::vector<View> views_;
  std::vector<StepOperand> step_operands_;
  Indices group_;  // The sequences that step together now.
  std::vector<LoDTensor> deep_statics_;
  std::map<int, RunningTotal> totals_;           // The rowless sums, by their slots.
  std::map<size_t, RunningTotal> group_totals_;  // The others, by their places in Loop::sums.
  LoopPartial result_;

  std::optional<DeviceIndex> entries_;  // Of the chunk.
  std::unique_ptr<Worker> replayer_;
  std::vector<Buffer> checkpoints_;  // Of each memory, chunk after chunk.
};

}  // namespace

LoopPartial RunSequences(const LoopPlan& plan, const RunContext& context, const Frame& outer,
                         RankRange sequences, int64_t rows_before) {
  Device::LoopLimits limits = plan.limits;
  if (plan.memories.empty() && !sequences.empty() && sequences.front().length > 0) {
    // With no memory, the steps are no bottleneck, and rows of one sequence, such as the hypotheses
    // of a search, have most to share. So keep short sequences within one chunk.
    limits.sequences = std::clamp(limits.chunk_rows / sequences.front().length,
                                  limits.sequences / 4, limits.sequences);
  }
  const int64_t count = std::ssize(sequences);
  if (plan.replayed && count > 0) {
    // Checkpoints and one chunk take the least memory together if there are equally many of each.
    const auto steps = static_cast<int64_t>(std::sqrt(sequences.front().length));
    limits.chunk_rows = std::max(limits.chunk_rows, steps * std::min(count, limits.sequences));
  }
  const int64_t groups = (count + limits.sequences - 1) / limits.sequences;

  Worker worker(plan, context, outer, std::min(count, limits.sequences),
                std::min(CountRows(sequences), limits.chunk_rows));
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t begin = count * group / groups;
    const RankRange members = sequences.subspan(begin, count * (group + 1) / groups - begin);
    worker.RunGroup(members, rows_before);
    rows_before += CountRows(members);
  }
  return worker.TakeResult();
}

}  // namespace lodrt
