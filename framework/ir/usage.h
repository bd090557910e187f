#pragma once

#include <vector>

#include "framework/ir/program.h"

namespace lodrt {

// How a value varies while its loop runs, from the least to the most. Outside loops, none does.
enum class Variance {
  kInvariant,    // Rowless, or a static input.
  kPerStep,      // Known for all steps before the loop starts.
  kLoopCarried,  // Depends on a memory.
};

// What some results need of a program, and how its variables depend on each other.
class Usage {
 public:
  Usage(const Program& program, const Vars& results);

  bool IsLive(Var var) const { return facts_[var].live; }
  bool IsLive(const Op& op) const;

  // The live operators of its block that read `var`, once for each operand.
  const std::vector<const Op*>& Readers(Var var) const { return facts_[var].readers; }

  // Whether `var` is a result, of the program or of a block, or the update of a memory.
  bool LeavesBlock(Var var) const { return facts_[var].leaves_block; }

  // The operator that is the only use of `var`, or null.
  const Op* SoleReader(Var var) const;

  Variance VarianceOf(Var var) const { return facts_[var].variance; }

  // Whether the next step needs `var`.
  bool FeedsMemory(Var var) const { return facts_[var].feeds_memory; }

 private:
  struct Facts {
    Vars needs;
    const Op* needs_inputs_of = nullptr;  // Not copied, as there may be many for many outputs.
    std::vector<const Op*> readers;
    Variance variance = Variance::kInvariant;
    bool live = false;
    bool leaves_block = false;
    bool feeds_memory = false;
  };

  void NoteNeeds(const Op& op);
  void NoteControl(const Control& control);
  void NoteLoop(const Loop& loop);

  std::vector<Facts> facts_;
};

}  // namespace lodrt
