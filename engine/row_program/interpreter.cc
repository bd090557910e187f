#include "engine/row_program/interpreter.h"

#include <algorithm>

namespace lodrt {
namespace {

// The places of a tile are the inputs, then the outputs, and last of all the scratch.
constexpr int kScratchPlace = kMaxRowOperands;

}  // namespace

RowInterpreter::RowInterpreter(const RowProgram& program, int64_t simd_target)
    : tile_rows_(program.tile_rows),
      scratch_bytes_(program.scratch_floats * int64_t{sizeof(float)}) {
  const auto locate = [&](const Operand& operand) -> VectorInstruction::Rows {
    if (operand.space == Space::kScratch)
      return {kScratchPlace, operand.offset, operand.stride, operand.repeats};
    const int place = operand.index + (operand.space == Space::kOutput ? program.num_inputs : 0);
    strides_.resize(std::max<size_t>(strides_.size(), place + 1));
    strides_[place] = operand.stride;
    return {place, operand.offset, operand.stride, operand.repeats};
  };
  for (const Instruction& next : program.instructions) {
    instructions_.push_back({CodeFor(next, simd_target), next.width, next.flat, locate(next.out),
                             locate(next.a), locate(next.b), locate(next.c)});
  }
  if (instructions_.size() == 1 && instructions_[0].width >= kWideRow) {
    scan_ = instructions_[0];
    scan_->flat = false;
  }
}

inline void RowInterpreter::RunTiles(float** places, int64_t rows) const {
  for (;; rows -= tile_rows_) {
    const int64_t tile = std::min(rows, tile_rows_);
    for (const VectorInstruction& next : instructions_) next.code(next, places, tile);
    if (tile == rows) return;
    for (size_t i = 0; i < strides_.size(); ++i) places[i] += tile * strides_[i];
  }
}

void RowInterpreter::Run(const RowArgs& args, int64_t begin, int64_t end) const {
  if (begin == end) return;
  float* places[kScratchPlace + 1];
  places[kScratchPlace] = reinterpret_cast<float*>(ThreadScratch(scratch_bytes_));
  float** next = places;
  for (const auto views : {args.in, args.out}) {
    for (const View& view : views) *next++ = view.Row<float>(begin);
  }
  RunTiles(places, end - begin);
}

void RowInterpreter::RunSteps(std::span<const StepOperand> operands,
                              std::span<const int64_t> batch_sizes) const {
  float* places[kScratchPlace + 1];
  places[kScratchPlace] = reinterpret_cast<float*>(ThreadScratch(scratch_bytes_));
  std::ranges::transform(operands, places, &StepOperand::first);
  const bool scans = scan_ && std::ranges::equal(operands, strides_, {}, &StepOperand::advance);
  int64_t start = 0;
  for (size_t step = 0; step < batch_sizes.size();) {
    const int64_t rows = batch_sizes[step];
    size_t end = step + 1;
    if (scans && step > 0 && batch_sizes[step - 1] == rows) {
      while (end < batch_sizes.size() && batch_sizes[end] == rows) ++end;
      scan_->code(*scan_, places, rows * static_cast<int64_t>(end - step));
    } else {
      RunTiles(places, rows);
    }
    start += rows * static_cast<int64_t>(end - step);
    step = end;
    float** next = places;
    for (const StepOperand& operand : operands)
      *next++ = operand.data + (operand.lags ? start - rows : start) * operand.advance;
  }
}

}  // namespace lodrt
