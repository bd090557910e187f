// A row that outgrows the first-level cache would be fetched again by each instruction. So a run of
// instructions is cut along its outermost axis, such as the heads of a state, and all of it works
// on one slab before it goes on to the next:
//   t = a * s; y = t @ k   ->   t = a[0] * s[0]; y[0] = t @ k[0]; t = a[1] * s[1]; y[1] = t @ k[1]

#include <algorithm>
#include <map>
#include <set>

#include "engine/row_program/assembly.h"
#include "engine/row_program/nest.h"

namespace lodrt {
namespace {

// A few values of this size fit in the cache together.
constexpr int64_t kSlabFloats = 2048;

// Each slab has its own instructions, so these bound the size of a program.
constexpr int64_t kMaxSlabs = 64;
constexpr size_t kMaxSteps = 256;

bool IsLarge(const Instruction& step) { return Volume(step) > kSlabFloats; }

// The steps from `begin` to `end`, of which the first and the last are large.
struct Run {
  size_t begin, end;
};

class Cut {
 public:
  Cut(const Assembly& assembly, int64_t slabs) : assembly_(assembly), slabs_(slabs) {
    for (size_t begin = 0; begin < assembly.steps.size();) {
      const Run run{begin, IsLarge(assembly.steps[begin]) ? EndOfRun(begin) : begin};
      if (run.end > begin + 1) runs_.push_back(run);
      begin = std::max(begin + 1, run.end);
    }
  }

  // The elements that are spared a fetch. Those of slabs that are still too large count in part.
  double Gain() const {
    double gain = 0;
    for (const Run& run : runs_) {
      for (size_t i = run.begin + 1; i < run.end; ++i)
        gain += static_cast<double>(std::min(Volume(assembly_.steps[i]), kSlabFloats * slabs_));
    }
    return gain;
  }

  Assembly Apply() const {
    Assembly result{assembly_.rows, {}};
    const auto steps = assembly_.steps.begin();
    size_t done = 0;
    for (const Run& run : runs_) {
      result.steps.insert(result.steps.end(), steps + done, steps + run.begin);
      const std::set<int> own = OwnTemporaries(run);
      for (int64_t slab = 0; slab < slabs_; ++slab) AddSlab(result, run, slab, own);
      done = run.end;
    }
    result.steps.insert(result.steps.end(), steps + done, assembly_.steps.end());
    return result;
  }

 private:
  Instruction FirstSlab(Instruction step) const {
    step.sizes[0] /= slabs_;
    return step;
  }

  // Whether each slab of `step` stays within the same slab of the operand's row.
  bool IsLocal(const Instruction& step, const Operand& operand) const {
    const Instruction slab = FirstSlab(step);
    const int64_t width = slab.sizes[0] * operand.strides[0];
    return width * slabs_ == assembly_.rows[operand.index].width &&
           operand.offset + Extent(slab, operand) <= width;
  }

  // A step may join a run if it needs no other slab of what the run has made.
  size_t EndOfRun(size_t begin) const {
    std::set<int> made;
    size_t end = begin;
    for (size_t i = begin; i < assembly_.steps.size(); ++i) {
      const Instruction& step = assembly_.steps[i];
      if (step.sizes[0] % slabs_ != 0) break;
      made.insert(step.out.index);
      const auto is_ready = [&](const Operand* operand) {
        return !made.contains(operand->index) || IsLocal(step, *operand);
      };
      if (!std::ranges::all_of(OperandsOf(step), is_ready)) break;
      if (IsLarge(step)) end = i + 1;
    }
    return end;
  }

  // Those that no other step uses. They need only be as large as a slab.
  std::set<int> OwnTemporaries(const Run& run) const {
    std::set<int> own;
    for (size_t i = run.begin; i < run.end; ++i) own.insert(assembly_.steps[i].out.index);
    std::erase_if(own, [&](int row) { return assembly_.rows[row].space != Space::kScratch; });
    for (size_t i = 0; i < assembly_.steps.size(); ++i) {
      if (i >= run.begin && i < run.end) continue;
      for (const Operand* operand : OperandsOf(assembly_.steps[i])) own.erase(operand->index);
    }
    return own;
  }

  void AddSlab(Assembly& result, const Run& run, int64_t slab, const std::set<int>& own) const {
    std::map<int, int> renamed;
    for (const int row : own)
      renamed[row] = result.AddRow({Space::kScratch, 0, assembly_.rows[row].width / slabs_});
    for (size_t i = run.begin; i < run.end; ++i) {
      Instruction step = FirstSlab(assembly_.steps[i]);
      for (Operand* operand : OperandsOf(step)) {
        if (own.contains(operand->index)) {
          operand->index = renamed.at(operand->index);
        } else {
          operand->offset += slab * step.sizes[0] * operand->strides[0];
        }
      }
      step.continues = step.continues && i > run.begin;
      result.steps.push_back(Coalesced(step));
    }
  }

  const Assembly& assembly_;
  const int64_t slabs_;
  std::vector<Run> runs_;
};

}  // namespace

void CutIntoSlabs(Assembly& assembly) {
  if (assembly.steps.size() > kMaxSteps || std::ranges::none_of(assembly.steps, IsLarge)) return;
  int64_t best = 1;
  double best_gain = 0;
  for (int64_t slabs = 2; slabs <= kMaxSlabs; ++slabs) {
    // More slabs have more overhead, so they must be clearly better.
    const double gain = Cut(assembly, slabs).Gain();
    if (gain <= 1.1 * best_gain) continue;
    best = slabs;
    best_gain = gain;
  }
  if (best > 1) assembly = Cut(assembly, best).Apply();
}

}  // namespace lodrt
