#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/row_program/row_program.h"
#include "engine/row_program/vector_instructions.h"

namespace lodrt {

// An input or an output over consecutive steps, whose rows are numbered in step order.
struct StepOperand {
  // For a step after the first that starts at row `start`, when the one before began at `previous`.
  float* At(int64_t start, int64_t previous) const {
    return data + (lags ? previous : start) * advance;
  }

  float* first;     // Where the first step has it.
  float* data;      // A later step that starts at row r has it at data + r * advance.
  int64_t advance;  // 0 if every step uses the same place.
  bool lags;        // Whether r is that of the step before, as for a memory.
};

// A row program, ready for one instruction set of the CPU. A row's result does not depend on the
// rows that run with it.
class RowInterpreter {
 public:
  RowInterpreter(const RowProgram& program, int64_t simd_target);

  // Runs the rows from `begin` to `end`.
  void Run(const RowArgs& args, int64_t begin, int64_t end) const;

  // Runs steps of these many rows, one after another. `operands` are the inputs, then the outputs.
  void RunSteps(std::span<const StepOperand> operands, std::span<const int64_t> batch_sizes) const;

  // For a caller that keeps the addresses itself. They are the inputs, then the outputs, and at
  // kScratchPlace that of scratch_bytes() of aligned memory. All but the last are overwritten.
  static constexpr int kScratchPlace = kMaxRowOperands;
  using Places = std::array<float*, kScratchPlace + 1>;
  int64_t scratch_bytes() const { return scratch_bytes_; }
  void RunTiles(Places& places, int64_t rows) const {
    for (;; rows -= tile_rows_) {
      const int64_t tile = std::min(rows, tile_rows_);
      for (const VectorInstruction& next : instructions_) next.code(next, places.data(), tile);
      if (tile == rows) return;
      for (size_t i = 0; i < strides_.size(); ++i) places[i] += tile * strides_[i];
    }
  }

 private:
  int64_t PlaceOf(const Operand& operand);
  VectorInstruction Compile(const Instruction& nest, int64_t simd_target);
  bool AddSweep(std::span<const Instruction> steps, int64_t simd_target);

  const int64_t tile_rows_;
  const int num_inputs_;
  const int64_t temporary_floats_;
  int64_t scratch_bytes_;         // For those, and behind them for the partial sums of a sweep.
  std::vector<int64_t> strides_;  // Of the inputs, then of the outputs.
  std::vector<VectorInstruction> instructions_;
  std::vector<std::shared_ptr<const void>> details_;  // Which those point to.

  // A lone instruction on wide rows finishes each row before it reads the next. So it can take
  // equal steps as one long tile, whose memory lies a few rows behind its output.
  std::optional<VectorInstruction> scan_;
};

}  // namespace lodrt
