#include "engine/row_program/assembler.h"

#include <algorithm>
#include <map>
#include <set>

namespace lodrt {
namespace {

// A tile's rows take about half of a first-level cache of 32 KiB.
constexpr int64_t kTileFloats = 4096;
constexpr int64_t kMaxTileRows = 64;

// In multiply-adds of the packed product.
constexpr int64_t kElementCost = 6;

bool Reduces(Opcode opcode) { return opcode == Opcode::kSum || opcode == Opcode::kMax; }

// Marks the operands that are one number for all rows, and returns whether the rows adjoin.
bool Flatten(Instruction& instruction) {
  if (Reduces(instruction.opcode)) return false;
  bool flat = instruction.out.stride == instruction.width;
  for (Operand* in : {&instruction.a, &instruction.b, &instruction.c}) {
    if (instruction.width == 1) in->repeats = in->stride == 0;
    flat &= in->stride == (in->repeats ? 0 : instruction.width);
  }
  return flat;
}

}  // namespace

Assembler::Slice Assembler::Add(Row row) {
  rows_.push_back(row);
  return {static_cast<int>(rows_.size()) - 1};
}

Assembler::Slice Assembler::Input(int index, const VarType& type) {
  return Add({Space::kInput, index, type.width(), !type.has_rows()});
}

Assembler::Slice Assembler::Output(int index, int64_t width) {
  return Add({Space::kOutput, index, width});
}

Assembler::Slice Assembler::Temporary(int64_t width) { return Add({Space::kScratch, 0, width}); }

void Assembler::Emit(Opcode opcode, int64_t width, Slice out, Slice a, Slice b) {
  steps_.push_back({opcode, width, out, a, b});
}

Assembler::Slice Assembler::Resolve(Slice slice) const {
  while (const auto& home = rows_[slice.row].home) slice = home->At(slice.offset, slice.repeats);
  return slice;
}

void Assembler::RemoveCopies() {
  std::vector<Step> kept;
  for (size_t i = steps_.size(); i-- > 0;) {
    const Step& step = steps_[i];
    Row& source = rows_[step.a.row];
    const bool whole = step.opcode == Opcode::kCopy && step.width == source.width;
    if (whole && source.space == Space::kScratch && !source.home && !step.a.repeats) {
      source.home = step.out;
    } else {
      kept.push_back(step);
    }
  }
  steps_.assign(kept.rbegin(), kept.rend());
  for (Step& step : steps_) {
    for (Slice* slice : {&step.out, &step.a, &step.b, &step.c}) *slice = Resolve(*slice);
  }
}

// A product that only a sum reads is made there, and never stored. The result keeps its bits.
void Assembler::FuseMultiplyAdds() {
  std::vector<int> uses(rows_.size());
  for (const Step& step : steps_) {
    for (const Slice& slice : {step.out, step.a, step.b}) ++uses[slice.row];
  }
  std::map<int, Step> products;  // By the row that each fills.
  std::set<int> fused;
  for (Step& step : steps_) {
    if (step.width < kWideRow) continue;
    const Row& row = rows_[step.out.row];
    if (step.opcode == Opcode::k_mul && row.space == Space::kScratch && row.width == step.width &&
        uses[step.out.row] == 2 && !(step.a.repeats && step.b.repeats)) {
      products.emplace(step.out.row, step);
    }
    if (step.opcode != Opcode::k_add) continue;
    for (const auto& [term, other] : {std::pair(step.a, step.b), std::pair(step.b, step.a)}) {
      const auto found = products.find(term.row);
      if (found == products.end() || term.repeats || found->second.width != step.width) continue;
      step = {Opcode::k_mul, step.width, step.out, found->second.a, found->second.b, other, true};
      if (step.a.repeats) std::swap(step.a, step.b);
      fused.insert(term.row);
      break;
    }
  }
  std::erase_if(steps_, [&](const Step& step) { return fused.contains(step.out.row); });
}

// Returns the scratch floats that one row needs.
int64_t Assembler::PlaceTemporaries() {
  std::vector<size_t> last_use(rows_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const Slice& slice : {steps_[i].out, steps_[i].a, steps_[i].b, steps_[i].c})
      last_use[slice.row] = i;
  }
  std::map<int64_t, int> taken;  // Offset to row.
  int64_t needed = 0;
  for (size_t i = 0; i < steps_.size(); ++i) {
    Row& row = rows_[steps_[i].out.row];
    if (row.space != Space::kScratch || row.scratch_offset >= 0) continue;
    std::erase_if(taken, [&](const auto& entry) { return last_use[entry.second] < i; });
    int64_t offset = 0;
    for (const auto& [start, other] : taken) {
      if (offset + row.width <= start) break;
      offset = RoundUp(start + rows_[other].width, kAlignment / sizeof(float));
    }
    taken[row.scratch_offset = offset] = steps_[i].out.row;
    needed = std::max(needed, offset + row.width);
  }
  return needed;
}

RowProgram Assembler::Finish(DeviceKind device) {
  RemoveCopies();
  if (device == DeviceKind::kCpu) FuseMultiplyAdds();
  const int64_t scratch = PlaceTemporaries();
  int64_t touched = scratch;
  for (const Row& row : rows_)
    touched += row.space == Space::kScratch || row.rowless ? 0 : row.width;

  RowProgram program;
  program.num_inputs = static_cast<int>(std::ranges::count(rows_, Space::kInput, &Row::space));
  // On a GPU, each row has a block to itself.
  if (device == DeviceKind::kCpu)
    program.tile_rows = std::clamp<int64_t>(kTileFloats / touched, 1, kMaxTileRows);
  program.scratch_floats = scratch * program.tile_rows;
  const auto operand = [&](const Slice& slice) {
    const Row& row = rows_[slice.row];
    const int64_t start = row.space == Space::kScratch ? row.scratch_offset * program.tile_rows : 0;
    return Operand{row.space, row.index, start + slice.offset, row.rowless ? 0 : row.width,
                   slice.repeats};
  };
  for (const Step& step : steps_) {
    program.instructions.push_back({step.opcode, step.width, false, operand(step.out),
                                    operand(step.a), operand(step.b), step.adds, operand(step.c)});
    program.instructions.back().flat = Flatten(program.instructions.back());
    program.row_cost += kElementCost * step.width;
  }
  return program;
}

}  // namespace lodrt
