#include "engine/row_program/interpreter.h"

#include <algorithm>
#include <array>

#include "engine/row_program/nest.h"

namespace lodrt {

// The loops of a nest around those that vector code runs.
struct OuterLoops {
  using Places = std::array<float*, 4>;  // In the order of OperandsOf.

  struct Axis {
    int64_t size;
    std::array<int64_t, 4> strides;
  };

  void Run(size_t axis, Places places, int64_t count) const {
    if (axis == axes.size()) return inner.code(inner, places.data(), count);
    for (int64_t i = 0; i < axes[axis].size; ++i) {
      Run(axis + 1, places, count);
      for (size_t j = 0; j < places.size(); ++j) places[j] += axes[axis].strides[j];
    }
  }

  VectorInstruction inner;
  int64_t lines;  // 0 if the lines are the rows of the tile.
  std::vector<Axis> axes;
};

namespace {

// The places of a tile are the inputs, then the outputs, and last of all the scratch.
constexpr int kScratchPlace = kMaxRowOperands;

// Stands for the rows of a tile, where an axis of the nest could be.
constexpr int kRowsAxis = -1;

auto LinesOf(VectorInstruction& next) { return std::array{&next.out, &next.a, &next.b, &next.c}; }

void RunOuterLoops(const VectorInstruction& next, float* const* places, int64_t rows) {
  const OuterLoops& loops = *next.outer;
  for (int64_t row = 0; row < (loops.lines == 0 ? 1 : rows); ++row) {
    const auto at = [&](const VectorInstruction::Lines& operand) {
      return places[operand.place] + operand.offset + row * operand.stride;
    };
    loops.Run(0, {at(next.out), at(next.a), at(next.b), at(next.c)},
              loops.lines == 0 ? rows : loops.lines);
  }
}

// The axis that counts the lines. It is the next in memory, unless that is too short to pay for a
// call and another is longer.
int ChooseLinesAxis(const Instruction& nest, int64_t tile_rows) {
  constexpr int64_t kEnoughLines = 8;
  int best = nest.rank - 2;
  if (best < 0 || best == nest.reduced_axis) return best;
  const auto size = [&](int axis) { return axis == kRowsAxis ? tile_rows : nest.sizes[axis]; };
  for (int axis = best - 1; axis >= kRowsAxis && size(best) < kEnoughLines; --axis) {
    if (size(axis) > size(best)) best = axis;
  }
  return best;
}

// Marks the operands that are one number for all lines, and whether the lines adjoin.
void Flatten(VectorInstruction& next) {
  next.flat = true;
  for (VectorInstruction::Lines* operand : LinesOf(next)) {
    if (next.width == 1) operand->step = operand->stride == 0 && operand != &next.out ? 0 : 1;
    next.flat &= operand->step <= 1 && operand->stride == operand->step * next.width;
  }
}

}  // namespace

RowInterpreter::RowInterpreter(const RowProgram& program, int64_t simd_target)
    : tile_rows_(program.tile_rows),
      scratch_bytes_(program.scratch_floats * int64_t{sizeof(float)}) {
  for (const Instruction& nest : program.instructions)
    instructions_.push_back(Compile(nest, program.num_inputs, simd_target));
  if (instructions_.size() == 1 && instructions_[0].outer == nullptr &&
      !Reduces(program.instructions[0]) && instructions_[0].width >= kWideRow) {
    scan_ = instructions_[0];
    scan_->flat = false;
  }
}

VectorInstruction RowInterpreter::Compile(const Instruction& nest, int num_inputs,
                                          int64_t simd_target) {
  const int lines_axis = ChooseLinesAxis(nest, tile_rows_);

  // Seen from the tile, and from within the outer loops.
  VectorInstruction whole{nullptr, LineWidth(nest), false, {}, {}, {}, {}};
  VectorInstruction inner = whole;
  for (int i = 0; i < 4; ++i) {
    const Operand& operand = *OperandsOf(nest)[i];
    int place = kScratchPlace;
    if (operand.space != Space::kScratch) {
      place = operand.index + (operand.space == Space::kOutput ? num_inputs : 0);
      strides_.resize(std::max<size_t>(strides_.size(), place + 1));
      strides_[place] = operand.row_stride;
    }
    const int64_t step = LineStep(nest, operand);
    const int64_t stride =
        lines_axis == kRowsAxis ? operand.row_stride : operand.strides[lines_axis];
    *LinesOf(whole)[i] = {place, operand.offset, operand.row_stride, step};
    *LinesOf(inner)[i] = {i, 0, stride, step};
  }
  VectorInstruction& lines = nest.rank == 1 ? whole : inner;
  if (!Reduces(nest)) Flatten(lines);
  if ((nest.adds || nest.multiplies) && lines.a.step == 0) std::swap(lines.a, lines.b);
  lines.code = CodeFor(nest, lines, simd_target);
  if (nest.rank == 1) return whole;

  OuterLoops loops{inner, lines_axis == kRowsAxis ? 0 : nest.sizes[lines_axis], {}};
  for (int axis = 0; axis < nest.rank - 1; ++axis) {
    if (axis == lines_axis) continue;
    loops.axes.push_back({nest.sizes[axis],
                          {nest.out.strides[axis], nest.a.strides[axis], nest.b.strides[axis],
                           nest.c.strides[axis]}});
  }
  whole.code = RunOuterLoops;
  whole.outer = outer_loops_.emplace_back(std::make_shared<OuterLoops>(std::move(loops))).get();
  return whole;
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
