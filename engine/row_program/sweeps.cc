// Finds the sweeps of an assembly, which sweeps.h describes.

#include "engine/row_program/sweeps.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "engine/row_program/assembly.h"
#include "engine/row_program/nest.h"

namespace lodrt {
namespace {

// Below this, a sweep would spend its time on starting.
constexpr int64_t kMinVolume = 256;
constexpr size_t kMaxLength = 24;

// Every x86 CPU that has vectors of 8 floats has 16 registers for them. These are left for the
// numbers that stay the same along a line, and for the totals.
constexpr size_t kMaxHeldValues = 9;

bool IsArithmetic(const Instruction& nest) {
  constexpr std::array kOpcodes = {Opcode::k_add, Opcode::k_sub, Opcode::k_mul, Opcode::k_div,
                                   Opcode::k_neg, Opcode::kCopy, Opcode::kSum};
  return Volume(nest) >= kMinVolume && std::ranges::count(kOpcodes, nest.opcode) > 0;
}

// Grows one sweep, step by step.
class SweepFinder {
 public:
  SweepFinder(const Assembly& assembly, const std::vector<size_t>& last_use, size_t first)
      : assembly_(assembly), last_use_(last_use), first_(first) {}

  // The longest, in its common loops.
  std::vector<Instruction> Find() const {
    std::vector<Instruction> best;
    Shape sizes;
    for (size_t end = first_ + 1; end <= assembly_.steps.size(); ++end) {
      const Instruction& last = assembly_.steps[end - 1];
      if (end - first_ > 1 && !last.continues) break;
      if (end - first_ > kMaxLength || !IsArithmetic(last) ||
          Volume(last) != Volume(assembly_.steps[first_]))
        break;
      if (last.rank > std::ssize(sizes)) sizes.assign(last.sizes, last.sizes + last.rank);
      if (sizes.size() < 2) continue;  // A later step may say where the lines end.
      std::vector<Instruction> sweep = Take(end, sizes);
      if (sweep.empty()) break;
      best = std::move(sweep);
    }
    return best;
  }

 private:
  std::vector<Instruction> Take(size_t end, const Shape& sizes) const {
    std::vector<Instruction> sweep;
    for (size_t i = first_; i < end; ++i) {
      std::optional<Instruction> step = Refined(assembly_.steps[i], sizes);
      if (!step || !CanSweep(*step) || !ReadsInStep(*step, sweep)) return {};
      step->continues = i > first_;
      sweep.push_back(*step);
    }
    return FitsRegisters(sweep) ? sweep : std::vector<Instruction>{};
  }

  // Whether it needs no more of the earlier results than the element that is at hand.
  static bool ReadsInStep(const Instruction& step, const std::vector<Instruction>& earlier) {
    return std::ranges::all_of(earlier, [&](const Instruction& writer) {
      return std::ranges::all_of(InputsOf(step), [&](const Operand* input) {
        return input->index != writer.out.index ||
               (!Reduces(writer) && AreSame(step, *input, writer.out));
      });
    });
  }

  bool FitsRegisters(const std::vector<Instruction>& sweep) const {
    std::vector<const Operand*> seen;
    size_t addresses = 0;
    size_t held = 0;
    for (const Instruction& step : sweep) {
      for (const Operand* operand : OperandsOf(step)) {
        const auto is_same = [&](const Operand* other) { return AreSame(step, *operand, *other); };
        if (std::ranges::any_of(seen, is_same)) continue;
        seen.push_back(operand);
        const Motion motion = MotionOf(step, *operand);
        const bool is_result = operand == &step.out;
        if (motion == Motion::kScalar || (is_result && motion == Motion::kLine))
          held += motion == Motion::kLine ? 2 : 1;
        if (motion != Motion::kScalar && (!is_result || IsReadLater(*operand, sweep.size())))
          ++addresses;
      }
    }
    return addresses <= kMaxSweepAddresses && held <= kMaxHeldValues;
  }

  bool IsReadLater(const Operand& result, size_t length) const {
    return assembly_.rows[result.index].space != Space::kScratch ||
           last_use_[result.index] >= first_ + length;
  }

  const Assembly& assembly_;
  const std::vector<size_t>& last_use_;
  const size_t first_;
};

}  // namespace

Motion MotionOf(const Instruction& nest, const Operand& operand) {
  const int64_t step = LineStep(nest, operand);
  const int64_t stride = operand.strides[nest.rank - 2];
  if (step == 0) return Motion::kScalar;
  if (step > 1) return Motion::kOther;
  if (stride == 0) return Motion::kLine;
  return stride == LineWidth(nest) ? Motion::kMatrix : Motion::kOther;
}

bool AreSame(const Instruction& nest, const Operand& a, const Operand& b) {
  return a.space == b.space && a.index == b.index && a.offset == b.offset &&
         std::equal(a.strides, a.strides + nest.rank, b.strides);
}

bool CanSweep(const Instruction& nest) {
  constexpr int64_t kVectorWidth = 8;
  constexpr int64_t kMaxExtent = int64_t{1} << 28;  // Its distances in bytes fit 32 bits.
  const bool sums_lines = nest.reduced_axis == nest.rank - 1;
  return nest.rank >= 2 && IsArithmetic(nest) && LineWidth(nest) % kVectorWidth == 0 &&
         (!Reduces(nest) || nest.reduced_axis >= nest.rank - 2) &&
         (!sums_lines || LineWidth(nest) <= kMaxWidthOfOneTotal) &&
         std::ranges::all_of(OperandsOf(nest), [&](const Operand* operand) {
           return MotionOf(nest, *operand) != Motion::kOther && Extent(nest, *operand) < kMaxExtent;
         });
}

std::span<const Instruction> RestOfSweep(std::span<const Instruction> steps, size_t first) {
  size_t end = first + 1;
  while (end < steps.size() && steps[end].continues) ++end;
  return steps.subspan(first, end - first);
}

// Steps get turns. Arithmetic on the largest matrices has the odd ones, and all else the even ones,
// so a step that is in the way of a sweep moves before it or behind it. Until MarkSweeps, a step
// `continues` if it could: if it has the turn and the slab of the one before.
void OrderForSweeps(Assembly& assembly) {
  const std::vector<Instruction>& steps = assembly.steps;
  int64_t volume = 0;
  for (const Instruction& step : steps)
    volume = std::max(volume, CanSweep(step) ? Volume(step) : 0);
  if (volume == 0) return;
  const auto sweeps = [&](size_t i) {
    return IsArithmetic(steps[i]) && Volume(steps[i]) == volume;
  };
  // The fewest turns from a step to one that reads its result.
  const auto gap = [&](size_t writer, size_t reader) {
    if (sweeps(writer) != sweeps(reader)) return 1;
    return sweeps(writer) && Reduces(steps[writer]) ? 2 : 0;
  };

  std::map<int, std::vector<size_t>> writers;  // By row.
  std::vector<std::set<size_t>> readers(steps.size());
  std::vector<int> turns(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    turns[i] = sweeps(i) ? 1 : 0;
    for (const Operand* input : InputsOf(steps[i])) {
      for (const size_t writer : writers[input->index]) {
        turns[i] = std::max(turns[i], turns[writer] + gap(writer, i));
        readers[writer].insert(i);
      }
    }
    writers[steps[i].out.index].push_back(i);
  }
  // A matrix that waits for its first reader need not be stored meanwhile.
  for (size_t i = steps.size(); i-- > 0;) {
    if (!sweeps(i) || Reduces(steps[i]) || readers[i].empty()) continue;
    turns[i] = INT32_MAX;
    for (const size_t reader : readers[i])
      turns[i] = std::min(turns[i], turns[reader] - gap(i, reader));
  }

  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return turns[i]; });
  std::vector<Instruction> ordered;
  ordered.reserve(order.size());
  for (size_t i = 0; i < order.size(); ++i)
    ordered.emplace_back(steps[order[i]]).continues =
        i > 0 && turns[order[i - 1]] == turns[order[i]];
  assembly.steps = std::move(ordered);
}

void MarkSweeps(Assembly& assembly) {
  const std::vector<size_t> last_use = assembly.LastUses();
  for (size_t first = 0; first < assembly.steps.size();) {
    std::vector<Instruction> sweep = SweepFinder(assembly, last_use, first).Find();
    for (Instruction& step : sweep) {
      step.is_passed_on = assembly.rows[step.out.index].space == Space::kScratch &&
                          last_use[step.out.index] < first + sweep.size();
    }
    assembly.steps[first].continues = false;
    std::ranges::copy(sweep, &assembly.steps[first]);
    first += std::max<size_t>(1, sweep.size());
  }
}

}  // namespace lodrt
