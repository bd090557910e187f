#include "engine/row_program/interpreter.h"

#include <algorithm>
#include <array>

#include "engine/row_program/nest.h"
#include "engine/row_program/sweep_code.h"
#include "engine/row_program/sweeps.h"

namespace lodrt {
namespace {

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

constexpr int kScratchPlace = RowInterpreter::kScratchPlace;

// Stands for the rows of a tile, where an axis of the nest could be.
constexpr int kRowsAxis = -1;

auto LinesOf(VectorInstruction& next) { return std::array{&next.out, &next.a, &next.b, &next.c}; }

void RunOuterLoops(const VectorInstruction& next, float* const* places, int64_t rows) {
  const OuterLoops& loops = *static_cast<const OuterLoops*>(next.details);
  for (int64_t row = 0; row < (loops.lines == 0 ? 1 : rows); ++row) {
    const auto at = [&](const VectorInstruction::Lines& operand) {
      return places[operand.place] + operand.offset + row * operand.stride;
    };
    loops.Run(0, {at(next.out), at(next.a), at(next.b), at(next.c)},
              loops.lines == 0 ? rows : loops.lines);
  }
}

// A sweep's machine code, and the loops around it.
struct Sweep {
  // An operand of the code, or the result of a sum along lines.
  struct Located {
    int64_t place;
    Operand operand;
  };

  void Run(float* const* places, int64_t row, int64_t matrix) const {
    const auto address = [&](const Located& at) {
      float* first = places[at.place] + at.operand.offset + row * at.operand.row_stride;
      int64_t rest = matrix;
      for (size_t axis = outer_sizes.size(); rest > 0 && axis-- > 0; rest /= outer_sizes[axis])
        first += rest % outer_sizes[axis] * at.operand.strides[axis];
      return first;
    };
    float* addresses[kMaxSweepOperands];
    float** sums = std::ranges::transform(operands, addresses, address).out;
    const int64_t floats = lines * code->lanes;
    for (size_t i = 0; i < line_sums.size(); ++i) {
      sums[i] = places[kScratchPlace] + partial_sums + static_cast<int64_t>(i) * floats;
      std::fill_n(sums[i], floats, 0);
    }
    code->function(addresses);
    for (size_t i = 0; i < line_sums.size(); ++i) {
      VectorInstruction fold = fold_lanes;
      fold.out.stride = line_sums[i].operand.strides[outer_sizes.size()];
      float* const ends[] = {address(line_sums[i]), sums[i]};
      fold.code(fold, ends, lines);
    }
  }

  std::unique_ptr<const SweepCode> code;
  Shape outer_sizes;
  int64_t matrices, lines;
  int64_t partial_sums;  // Their offset in the scratch.
  VectorInstruction fold_lanes = {};
  std::vector<Located> operands = {}, line_sums = {};
};

void RunSweep(const VectorInstruction& next, float* const* places, int64_t rows) {
  const Sweep& sweep = *static_cast<const Sweep*>(next.details);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t matrix = 0; matrix < sweep.matrices; ++matrix) sweep.Run(places, row, matrix);
  }
}

// The axis that counts the lines. It is the next in memory, unless that is too short to pay for a
// call and another is longer.
int ChooseLinesAxis(const Instruction& nest, int64_t tile_rows) {
  constexpr int64_t kEnoughLines = 8;
  int best = nest.rank - 2;
  if (best < 0 || best == nest.reduced_axis) return best;
  for (int axis = 0; axis <= best && nest.opcode == Opcode::kCopy; ++axis) {
    if (nest.a.strides[axis] == 1 && LineStep(nest, nest.a) > 1) return axis;  // A transposition.
  }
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
      num_inputs_(program.num_inputs),
      temporary_floats_(RoundUp(program.scratch_floats, kWideRow)),
      scratch_bytes_(temporary_floats_ * int64_t{sizeof(float)}) {
  for (size_t first = 0; first < program.instructions.size();) {
    const std::span<const Instruction> steps = RestOfSweep(program.instructions, first);
    first += steps.size();
    if (AddSweep(steps, simd_target)) continue;
    for (const Instruction& nest : steps)
      instructions_.push_back(Compile(Coalesced(nest), simd_target));
  }
  if (instructions_.size() == 1 && instructions_[0].details == nullptr &&
      !Reduces(program.instructions[0]) && instructions_[0].width >= kWideRow) {
    scan_ = instructions_[0];
    scan_->flat = false;
  }
}

int64_t RowInterpreter::PlaceOf(const Operand& operand) {
  if (operand.space == Space::kScratch) return kScratchPlace;
  const int place = operand.index + (operand.space == Space::kOutput ? num_inputs_ : 0);
  strides_.resize(std::max<size_t>(strides_.size(), place + 1));
  strides_[place] = operand.row_stride;
  return place;
}

bool RowInterpreter::AddSweep(std::span<const Instruction> steps, int64_t simd_target) {
  std::unique_ptr<const SweepCode> code = CompileSweep(steps, simd_target);
  if (code == nullptr) return false;
  const Instruction& first = steps[0];
  const Shape outer_sizes(first.sizes, first.sizes + first.rank - 2);
  Sweep sweep{std::move(code), outer_sizes, NumElements(outer_sizes), first.sizes[first.rank - 2],
              temporary_floats_};
  for (const Operand& operand : sweep.code->operands)
    sweep.operands.push_back({PlaceOf(operand), operand});
  for (const Operand& operand : sweep.code->line_sums)
    sweep.line_sums.push_back({PlaceOf(operand), operand});

  const int64_t lanes = sweep.code->lanes;
  Instruction sum{};
  sum.opcode = Opcode::kSum;
  sum.rank = 1;
  sweep.fold_lanes.width = lanes;
  sweep.fold_lanes.b = sweep.fold_lanes.a = {.place = 1, .offset = 0, .stride = lanes, .step = 1};
  sweep.fold_lanes.code = CodeFor(sum, sweep.fold_lanes, simd_target);
  const int64_t floats = temporary_floats_ + std::ssize(sweep.line_sums) * sweep.lines * lanes;
  scratch_bytes_ = std::max(scratch_bytes_, floats * int64_t{sizeof(float)});

  details_.push_back(std::make_shared<Sweep>(std::move(sweep)));
  instructions_.push_back({RunSweep, 0, false, {}, {}, {}, {}, details_.back().get()});
  return true;
}

VectorInstruction RowInterpreter::Compile(const Instruction& nest, int64_t simd_target) {
  const int lines_axis = ChooseLinesAxis(nest, tile_rows_);

  // Seen from the tile, and from within the outer loops.
  VectorInstruction whole{nullptr, LineWidth(nest), false, {}, {}, {}, {}};
  VectorInstruction inner = whole;
  for (int i = 0; i < 4; ++i) {
    const Operand& operand = *OperandsOf(nest)[i];
    const int64_t step = LineStep(nest, operand);
    const int64_t stride =
        lines_axis == kRowsAxis ? operand.row_stride : operand.strides[lines_axis];
    *LinesOf(whole)[i] = {PlaceOf(operand), operand.offset, operand.row_stride, step};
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
  whole.details = details_.emplace_back(std::make_shared<OuterLoops>(std::move(loops))).get();
  return whole;
}

void RowInterpreter::Run(const RowArgs& args, int64_t begin, int64_t end) const {
  if (begin == end) return;
  Places places;
  places[kScratchPlace] = reinterpret_cast<float*>(ThreadScratch(scratch_bytes_));
  float** next = places.data();
  for (const auto views : {args.in, args.out}) {
    for (const View& view : views) *next++ = view.Row<float>(begin);
  }
  RunTiles(places, end - begin);
}

void RowInterpreter::RunSteps(std::span<const StepOperand> operands,
                              std::span<const int64_t> batch_sizes) const {
  Places places;
  places[kScratchPlace] = reinterpret_cast<float*>(ThreadScratch(scratch_bytes_));
  std::ranges::transform(operands, places.data(), &StepOperand::first);
  const bool scans = scan_ && std::ranges::equal(operands, strides_, {}, &StepOperand::advance);
  int64_t start = 0;
  for (size_t step = 0; step < batch_sizes.size();) {
    const int64_t rows = batch_sizes[step];
    size_t end = step + 1;
    if (scans && step > 0 && batch_sizes[step - 1] == rows) {
      while (end < batch_sizes.size() && batch_sizes[end] == rows) ++end;
      scan_->code(*scan_, places.data(), rows * static_cast<int64_t>(end - step));
    } else {
      RunTiles(places, rows);
    }
    start += rows * static_cast<int64_t>(end - step);
    step = end;
    float** next = places.data();
    for (const StepOperand& operand : operands) *next++ = operand.At(start, start - rows);
  }
}

}  // namespace lodrt
