#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <vector>

#include "engine/loop/fused_steps.h"
#include "framework/runtime/kernel.h"

namespace lodrt {

// A step block, compiled: its kernels by stage, and a slot for each of its values that is plain
// rows. Values that still have a LoD inside the step have no slot. They live in a frame, and their
// operators run as they would outside a loop.
struct LoopPlan {
  static constexpr int kNoSlot = -1;

  enum class Storage {
    kShared,    // A rowless value from outside the loop.
    kChunk,     // A row for every row of the chunk.
    kTape,      // The same, in the chunk's own part of a tape (LoopSchedule).
    kSequence,  // A row for every sequence, which each step overwrites.
    kMemory,    // No memory of its own: the update of the step before, where that lies.
    kTotal,     // A rowless sum over everything that one thread has run.
  };

  struct Slot {
    Var var;
    Storage storage;
    int64_t width;
    int64_t row_bytes;
  };

  struct Call {
    CompiledOp op;
    std::vector<int> slots;        // Of the inputs, then of the outputs.
    bool on_slots;                 // Whether its row kernel runs straight on them.
    std::vector<int> totals = {};  // Those that it adds to.

    // Whether only the next step reads its results, so that a sequence's last step leaves it out.
    bool only_feeds_next_step = false;
  };

  struct Memory {
    int value;  // As a step reads it.
    int update;
    int carry;          // Holds it between chunks, and once its sequence has ended.
    int history;        // Its value at every row of the chunk, or kNoSlot if nothing reads that.
    bool feeds_memory;  // Whether the history is another memory's update.
    bool final_is_read = true;

    // Whether each step overwrites it.
    bool in_place() const { return update == carry; }

    // Whether each step adds to the history, which otherwise is filled after the steps.
    bool eager() const { return history != kNoSlot && (feeds_memory || in_place()); }
  };
  struct Sum {
    int term;
    int total;
  };

  struct Tape {
    int slot;
    Var outer;
  };

  explicit LoopPlan(const KernelSpec& spec);

  bool IsTape(Var outer) const { return std::ranges::count(tapes, outer, &Tape::outer) > 0; }
  const std::vector<Call>& calls(Stage stage) const { return stages[static_cast<size_t>(stage)]; }

  const Program& program;
  const Loop& loop;
  const int level;

  std::vector<Slot> slots;
  std::array<std::vector<Call>, 3> stages;

  // These follow the order of the Loop's lists. A value with a LoD has kNoSlot.
  std::vector<int> step_inputs;
  std::vector<int> static_inputs;
  std::vector<int> stacked;
  std::vector<Memory> memories;
  std::vector<Sum> sums;

  std::vector<Tape> tapes;
  bool retraces = false;  // Whether it reads those, and so runs their writer's schedule backwards.
  std::unique_ptr<const LoopPlan> replayed;  // Their writer, if this loop runs it.

  Device::LoopLimits limits;

  std::unique_ptr<const FusedSteps> fused_steps;  // Null if the steps cannot run in one call.

  bool needs_frame = false;
  size_t max_operands = 0;
  int64_t row_cost = 1;

 private:
  void AddTapes(const KernelSpec& spec);
  bool CanUpdateInPlace(const Loop::Memory& memory) const;
  void MarkDeadAtLastStep();
  int AddSlot(Var var, Storage storage);
  int SlotOf(Var var, bool whole_chunk);

  std::map<Var, int> slot_of_;
  std::map<Var, int> memory_slot_of_;
};

}  // namespace lodrt
