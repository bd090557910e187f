// Turns an Assembly into a row program: fewer instructions, and a place for every row.

#include <algorithm>
#include <map>
#include <optional>

#include "engine/row_program/assembly.h"
#include "engine/row_program/nest.h"

namespace lodrt {
namespace {

// A tile's rows take about half of a first-level cache of 32 KiB.
constexpr int64_t kTileFloats = 4096;
constexpr int64_t kMaxTileRows = 64;

// In multiply-adds of the packed product.
constexpr int64_t kElementCost = 6;

bool IsWholeTemporary(const Assembly& assembly, const Instruction& step, const Operand& operand) {
  const Assembly::Row& row = assembly.rows[operand.index];
  return row.space == Space::kScratch && row.width == Volume(step) && IsDense(step, operand);
}

// A temporary that is copied whole is made where the copy would go.
void RemoveCopies(Assembly& assembly) {
  std::map<int, Operand> homes;  // By row.
  std::vector<Instruction> kept;
  for (size_t i = assembly.steps.size(); i-- > 0;) {
    const Instruction& step = assembly.steps[i];
    const bool is_whole = step.opcode == Opcode::kCopy && IsDense(step, step.out) &&
                          IsWholeTemporary(assembly, step, step.a);
    if (!is_whole || !homes.emplace(step.a.index, step.out).second) kept.push_back(step);
  }
  assembly.steps.assign(kept.rbegin(), kept.rend());
  for (Instruction& step : assembly.steps) {
    for (Operand* operand : OperandsOf(step)) {
      for (auto home = homes.find(operand->index); home != homes.end();
           home = homes.find(operand->index)) {
        operand->index = home->second.index;
        operand->offset += home->second.offset;
      }
    }
  }
}

// The other kind of sum takes its terms in another order.
bool FoldsLines(const Instruction& sum) {
  const Instruction loops = Coalesced(sum);
  return loops.reduced_axis == loops.rank - 1;
}

// `reader` with `product` in the place of its operand `term`, if there is such an instruction.
std::optional<Instruction> WithProduct(const Instruction& reader, const Operand& term,
                                       const Instruction& product, DeviceKind device) {
  if (!std::ranges::equal(SizesOf(reader), SizesOf(product)) || !IsDense(reader, term))
    return std::nullopt;
  Instruction fused = reader;
  fused.a = product.a;
  fused.c = fused.b = product.b;
  if (reader.opcode == Opcode::kSum && !reader.multiplies) {
    fused.multiplies = true;
    return FoldsLines(fused) == FoldsLines(reader) ? std::optional(fused) : std::nullopt;
  }
  if (device != DeviceKind::kCpu || reader.opcode != Opcode::k_add ||
      reader.a.index == reader.b.index) {
    return std::nullopt;
  }
  fused.opcode = Opcode::k_mul;
  fused.adds = true;
  fused.c = &term == &reader.a ? reader.b : reader.a;
  return fused;
}

// A product that only a sum reads is made there, and never stored. The result keeps its bits.
void FuseProducts(Assembly& assembly, DeviceKind device) {
  std::vector<int> steps_on(assembly.rows.size());
  for (const Instruction& step : assembly.steps) {
    ++steps_on[step.out.index];
    ++steps_on[step.a.index];
    if (step.b.index != step.a.index) ++steps_on[step.b.index];
  }
  std::map<int, Instruction> products;  // By the row that each fills.
  std::vector<bool> is_fused(assembly.rows.size());
  for (Instruction& step : assembly.steps) {
    if (step.opcode == Opcode::k_mul && steps_on[step.out.index] == 2 &&
        IsWholeTemporary(assembly, step, step.out)) {
      products.emplace(step.out.index, step);
    }
    for (const Operand* term : {&step.a, &step.b}) {
      const auto product = products.find(term->index);
      if (product == products.end()) continue;
      if (const auto fused = WithProduct(step, *term, product->second, device)) {
        is_fused[term->index] = true;
        step = *fused;
        break;
      }
    }
  }
  std::erase_if(assembly.steps, [&](const Instruction& step) { return is_fused[step.out.index]; });
}

// Where the temporaries of one row start in the scratch.
class ScratchLayout {
 public:
  ScratchLayout(const Assembly& assembly, DeviceKind device)
      : assembly_(assembly), offsets_(assembly.rows.size(), -1), last_use_(assembly.rows.size()) {
    for (size_t i = 0; i < assembly.steps.size(); ++i) {
      for (const Operand* operand : OperandsOf(assembly.steps[i])) last_use_[operand->index] = i;
    }
    for (size_t i = 0; i < assembly.steps.size(); ++i) {
      const int row = assembly.steps[i].out.index;
      if (assembly.rows[row].space != Space::kScratch || offsets_[row] >= 0) continue;
      std::erase_if(taken_, [&](const auto& entry) { return last_use_[entry.second] < i; });
      const std::optional<int> replaced = device == DeviceKind::kCpu ? Replaced(i) : std::nullopt;
      offsets_[row] = replaced ? offsets_[*replaced] : FirstGap(assembly.rows[row].width);
      taken_[offsets_[row]] = row;
      size_ = std::max(size_, offsets_[row] + assembly.rows[row].width);
    }
  }

  int64_t size() const { return size_; }
  int64_t OffsetOf(int row) const { return offsets_[row]; }

 private:
  // A temporary that step `i` is the last to read, and can overwrite. That keeps less in the cache.
  std::optional<int> Replaced(size_t i) const {
    const Instruction& step = assembly_.steps[i];
    if (!IsWholeTemporary(assembly_, step, step.out)) return std::nullopt;
    for (const Operand* input : InputsOf(step)) {
      const bool is_safe = std::ranges::all_of(InputsOf(step), [&](const Operand* other) {
        return other->index != input->index || CanRunInPlace(step, *other);
      });
      if (is_safe && last_use_[input->index] == i && IsWholeTemporary(assembly_, step, *input))
        return input->index;
    }
    return std::nullopt;
  }

  int64_t FirstGap(int64_t width) const {
    int64_t offset = 0;
    for (const auto& [start, row] : taken_) {
      if (offset + width <= start) break;
      offset = RoundUp(start + assembly_.rows[row].width, kAlignment / sizeof(float));
    }
    return offset;
  }

  const Assembly& assembly_;
  std::vector<int64_t> offsets_;  // By row, as is the next.
  std::vector<size_t> last_use_;
  std::map<int64_t, int> taken_;  // Offset to row.
  int64_t size_ = 0;
};

}  // namespace

RowProgram Assemble(Assembly assembly, DeviceKind device) {
  RemoveCopies(assembly);
  FuseProducts(assembly, device);
  for (Instruction& step : assembly.steps) step = Coalesced(step);
  if (device == DeviceKind::kCpu) CutIntoSlabs(assembly);

  const ScratchLayout scratch(assembly, device);
  int64_t touched = scratch.size();
  for (const Assembly::Row& row : assembly.rows)
    touched += row.space == Space::kScratch || row.rowless ? 0 : row.width;

  RowProgram program;
  program.num_inputs =
      static_cast<int>(std::ranges::count(assembly.rows, Space::kInput, &Assembly::Row::space));
  // On a GPU, each row has a block to itself.
  if (device == DeviceKind::kCpu)
    program.tile_rows = std::clamp<int64_t>(kTileFloats / touched, 1, kMaxTileRows);
  program.scratch_floats = scratch.size() * program.tile_rows;
  program.instructions = std::move(assembly.steps);
  for (Instruction& step : program.instructions) {
    for (Operand* operand : OperandsOf(step)) {
      const Assembly::Row& row = assembly.rows[operand->index];
      if (row.space == Space::kScratch)
        operand->offset += scratch.OffsetOf(operand->index) * program.tile_rows;
      operand->space = row.space;
      operand->index = row.index;
      operand->row_stride = row.rowless ? 0 : row.width;
    }
    program.row_cost += kElementCost * Volume(step);
  }
  return program;
}

}  // namespace lodrt
