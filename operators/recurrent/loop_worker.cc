#include "operators/recurrent/loop_worker.h"

#include <algorithm>

#include "platform/error.h"

namespace lodrt {
namespace {

using Storage = LoopPlan::Storage;
constexpr int kNoSlot = LoopPlan::kNoSlot;

class Worker {
 public:
  Worker(const LoopPlan& plan, const RunContext& context, const Frame& outer, int64_t max_sequences,
         int64_t max_rows)
      : plan_(plan),
        loop_(plan.loop),
        context_(context),
        device_(context.device),
        outer_(outer),
        schedule_(*std::get<RankTablePtr>(outer.Get(loop_.table)), loop_.reverse, max_rows),
        frame_(plan.needs_frame ? plan.program.vars.size() : 0),
        views_(plan.max_operands),
        zeros_(max_sequences),
        deep_statics_(loop_.static_inputs.size()) {
    result_.stacked.resize(loop_.stacked.size());
    result_.sums.resize(loop_.sums.size());
    LayOutSlots(max_sequences, max_rows);
  }

  // Steps `sequences` together, from their first step to the last of the longest.
  void RunGroup(RankRange sequences) {
    group_.clear();
    for (const auto& item : sequences) group_.push_back(item.index);
    StartGroup();
    for (schedule_.Start(sequences); schedule_.NextChunk();) RunChunk();
    FinishGroup();
  }

  LoopPartial TakeResult() { return std::move(result_); }

 private:
  struct Place {
    View view;
    int64_t advance;  // Bytes from a row of the chunk to the next. 0 unless it spans the chunk.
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
      if (slot.storage == Storage::kShared || slot.storage == Storage::kTotal) return 0;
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
      }
      places_.push_back({view, slot.storage == Storage::kChunk ? slot.row_bytes : 0});
    }
  }

  void StartGroup() {
    const int64_t count = std::ssize(group_);
    for (size_t i = 0; i < loop_.memories.size(); ++i) {
      const LoDTensor& initial = outer_.Tensor(loop_.memories[i].initial);
      const std::span<const int64_t> rows = initial.has_rows() ? group_ : zeros_;
      device_.Gather(At(plan_.memories[i].carry), initial.data(), rows.first(count),
                     initial.row_bytes());
    }
    for (size_t i = 0; i < loop_.static_inputs.size(); ++i) {
      if (plan_.static_inputs[i] != kNoSlot) continue;
      const auto& [outer, inner] = loop_.static_inputs[i];
      deep_statics_[i] = TakeEntries(device_, outer_.Tensor(outer), plan_.level, group_);
      frame_.Set(inner, deep_statics_[i]);
    }
    for (size_t i = 0; i < loop_.sums.size(); ++i) {
      const int total = plan_.sums[i].total;
      if (total == kNoSlot) {
        const LoDTensor& like = frame_.Tensor(loop_.sums[i].like);
        result_.sums[i].push_back(
            {device_.Zeros(like.dtype(), like.shape(), like.rows(), like.lod()), group_});
      } else if (loop_.sums[i].like != kNoVar) {
        device_.Zero(At(total), count * RowBytes(total));
      }
    }
  }

  void FinishGroup() {
    for (size_t i = 0; i < loop_.memories.size(); ++i) {
      Scatter(loop_.memories[i].final, plan_.memories[i].carry, group_);
    }
    for (size_t i = 0; i < loop_.sums.size(); ++i) {
      if (loop_.sums[i].like != kNoVar) Scatter(loop_.sums[i].outer, plan_.sums[i].total, group_);
    }
  }

  void Gather(int slot, Var outer, std::span<const int64_t> rows) const {
    if (slot != kNoSlot)
      device_.Gather(At(slot), outer_.Tensor(outer).data(), rows, RowBytes(slot));
  }

  void Scatter(Var outer, int slot, std::span<const int64_t> rows) const {
    if (slot != kNoSlot)
      device_.Scatter(outer_.Tensor(outer).data(), At(slot), rows, RowBytes(slot));
  }

  void RunChunk() {
    const auto entries = schedule_.entries();
    const auto sizes = schedule_.batch_sizes();
    for (size_t i = 0; i < loop_.step_inputs.size(); ++i) {
      Gather(plan_.step_inputs[i], loop_.step_inputs[i].outer, entries);
    }
    for (size_t i = 0; i < loop_.static_inputs.size(); ++i) {
      Gather(plan_.static_inputs[i], loop_.static_inputs[i].outer, schedule_.sequences());
    }
    RunStage(Stage::kBefore, 0, std::ssize(entries));

    for (const auto& memory : plan_.memories) {
      device_.Copy(At(memory.value), At(memory.carry), sizes[0] * RowBytes(memory.value));
    }
    int64_t first = 0;
    for (size_t step = 0; step < sizes.size(); first += sizes[step++]) {
      const int64_t rows = sizes[step];
      if (plan_.needs_frame) EnterDeepValues(entries.subspan(first, rows));
      RunStage(Stage::kStep, first, rows);
      if (plan_.needs_frame) KeepDeepValues(entries.subspan(first, rows));
      PassMemoriesOn(first, rows, step + 1 < sizes.size() ? sizes[step + 1] : 0);
    }

    RunStage(Stage::kAfter, 0, std::ssize(entries));
    for (size_t i = 0; i < loop_.stacked.size(); ++i)
      Scatter(loop_.stacked[i].outer, plan_.stacked[i], entries);
    for (const auto& [term, total] : plan_.sums) {
      if (term == total) continue;
      first = 0;
      for (const int64_t rows : sizes) {
        device_.Accumulate(At(total), At(term, first), TypeOf(term).dtype,
                           rows * plan_.slots[term].width);
        first += rows;
      }
    }
  }

  // The first `going_on` sequences have another step in this chunk. The others wait in the carry.
  void PassMemoriesOn(int64_t first, int64_t rows, int64_t going_on) const {
    for (const auto& memory : plan_.memories) {
      const std::byte* update = At(memory.update, first);
      const int64_t split = going_on * RowBytes(memory.value);
      if (going_on > 0) device_.Copy(At(memory.value, first + rows), update, split);
      if (going_on < rows)
        device_.Copy(At(memory.carry) + split, update + split,
                     rows * RowBytes(memory.value) - split);
    }
  }

  void RunStage(Stage stage, int64_t first, int64_t rows) {
    for (const LoopPlan::Call& call : plan_.calls(stage)) {
      if (!call.on_slots) {
        RunOnFrame(call, first, rows);
        continue;
      }
      for (size_t i = 0; i < call.slots.size(); ++i) {
        views_[i] = {At(call.slots[i], first), places_[call.slots[i]].view.stride};
      }
      const auto views = std::span(views_).first(call.slots.size());
      const size_t inputs = call.op.op().inputs.size();
      call.op.RunRows({context_, views.first(inputs), views.subspan(inputs), rows});
    }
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
      if (*slot != kNoSlot) {
        const LoDTensor& value = frame_.Tensor(var);
        value.has_rows() ? device_.Copy(At(*slot, first), value.data(), value.bytes())
                         : device_.Accumulate(At(*slot), value.data(), value.dtype(), value.size());
      }
      ++slot;
    }
  }

  void EnterDeepValues(std::span<const int64_t> entries) {
    for (size_t i = 0; i < loop_.step_inputs.size(); ++i) {
      if (plan_.step_inputs[i] != kNoSlot) continue;
      const auto& [outer, inner] = loop_.step_inputs[i];
      frame_.Set(inner, TakeEntries(device_, outer_.Tensor(outer), plan_.level + 1, entries));
    }
    for (size_t i = 0; i < loop_.static_inputs.size(); ++i) {
      const Var inner = loop_.static_inputs[i].inner;
      if (plan_.static_inputs[i] == kNoSlot &&
          frame_.Tensor(inner).NumEntries(0) != std::ssize(entries)) {
        frame_.Set(inner, FirstSamples(deep_statics_[i], std::ssize(entries)));
      }
    }
  }

  void KeepDeepValues(std::span<const int64_t> entries) {
    for (size_t i = 0; i < loop_.stacked.size(); ++i) {
      if (plan_.stacked[i] != kNoSlot) continue;
      result_.stacked[i].push_back(
          {frame_.Tensor(loop_.stacked[i].inner), {entries.begin(), entries.end()}});
    }
    for (size_t i = 0; i < loop_.sums.size(); ++i) {
      if (plan_.sums[i].term != kNoSlot) continue;
      const Loop::Sum& sum = loop_.sums[i];
      const LoDTensor& term = frame_.Tensor(sum.inner);
      LODRT_REQUIRE(term.lod() == frame_.Tensor(sum.like).lod(),
                    "\"{}\" does not have the rows of \"{}\".", plan_.program.Name(sum.inner),
                    plan_.program.Name(sum.like));
      device_.Accumulate(result_.sums[i].back().samples.data(), term.data(), term.dtype(),
                         term.size());
    }
  }

  const LoopPlan& plan_;
  const Loop& loop_;
  const RunContext& context_;
  const Device& device_;
  const Frame& outer_;

  Schedule schedule_;
  Frame frame_;
  Buffer workspace_;
  std::vector<Place> places_;
  std::vector<View> views_;
  std::vector<int64_t> group_;  // The sequences that step together now.
  const std::vector<int64_t> zeros_;
  std::vector<LoDTensor> deep_statics_;
  LoopPartial result_;
};

}  // namespace

LoopPartial RunSequences(const LoopPlan& plan, const RunContext& context, const Frame& outer,
                         RankRange sequences) {
  const Device::LoopLimits limits = context.device.loop_limits();
  const int64_t count = std::ssize(sequences);
  const int64_t groups = (count + limits.sequences - 1) / limits.sequences;
  int64_t rows = 0;
  for (const auto& item : sequences) rows += item.length;

  Worker worker(plan, context, outer, std::min(count, limits.sequences),
                std::min(rows, limits.chunk_rows));
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t begin = count * group / groups;
    worker.RunGroup(sequences.subspan(begin, count * (group + 1) / groups - begin));
  }
  return worker.TakeResult();
}

}  // namespace lodrt
