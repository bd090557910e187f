#pragma once

#include <map>
#include <memory>

#include "framework/ir/builder.h"

namespace lodrt {

// Holds the loop, so that it exists before the Builder that appends to it.
struct PendingLoop {
  std::unique_ptr<Loop> pending = std::make_unique<Loop>();
};

// Builds the step block of a `dynamic_rnn`. Finish() adds the operator to the enclosing block,
// whose builder must outlive this one; without that call, the loop is dropped.
//
// For a loop over level L, an outer variable of depth D has depth D - L - 1 as a step input, and
// D - L as a static input. The outer variables that Stack, Final and Sum return can be read only
// after Finish().
class LoopBuilder final : private PendingLoop, public Builder {
 public:
  // Steps along `level` of the first step input. A negative level counts from the innermost.
  LoopBuilder(Builder& parent, int64_t level, bool reverse);

  // Steps along an existing rank table instead. Call it before anything else.
  void UseTable(Var table);

  // Says that this loop is the gradient of a finished one.
  void SetGradientOf(const Loop& forward);

  // Each returns the variable that the step reads. Asking twice returns the same one.
  Var StepInput(Var outer);
  Var StaticInput(Var outer);

  // `initial` has one row for each sequence, or is rowless and starts them all.
  Var Memory(Var initial);
  void UpdateMemory(Var memory, Var value);
  Var Final(Var memory) const;

  Var Stack(Var inner);

  // `like` is the static input whose rows `inner` has, or kNoVar if `inner` is rowless.
  Var Sum(Var inner, Var like);

  const Loop& Finish();

 private:
  Var ImportOuter(Var var) override;
  Var OuterOfStatic(Var var) const override;
  Var BlockKeys(bool per_sequence) override;

  Loop& loop() const;
  int Level() const;
  Var Outside(Var var) const;
  Loop::Memory& FindMemory(Var memory) const;
  Var WithRows(Var value);

  int64_t level_;
  const Origin loop_origin_;
  std::map<Var, Var> step_inputs_;    // Outer to inner.
  std::map<Var, Var> static_inputs_;  // Outer to inner.
  std::map<Var, Var> static_outers_;  // Inner to outer.
};

}  // namespace lodrt
