#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/ir/op_registry.h"
#include "framework/runtime/kernel.h"

// What all operators that only move rows share. Such an operator says, on the host, where each
// piece of its result comes from. The moves on either device, and the gradient, follow from that.
namespace lodrt {

// A result as pieces of equal width, laid end to end. A piece is a row, or a slice of a row.
struct Arrangement {
  // The pieces to, to + 1, ... of the result are the pieces from, from + step, ... of an input.
  struct Run {
    int64_t to, from, count, step;
  };

  LoD lod;
  int64_t rows = 0;
  int64_t piece_width = 0;  // In elements.
  int64_t pieces = 0;
  bool has_zeros = false;
  std::vector<CappedVector<Run>> runs = {};  // For each input.

  // Each appends `count` pieces.
  void Move(size_t input, int64_t from, int64_t count, int64_t step = 1);
  void Zeros(int64_t count);
};

// Arranges whole entries, with all that is nested in them, into new sequences.
class SequenceWriter {
 public:
  // The sequences go under the levels `outer`, and each entry holds `nested` levels of its own.
  SequenceWriter(const KernelArgs& args, LoD outer, int nested);

  // Appends those entries of an input, which are the ones that hold `nested` levels.
  void Take(size_t input, int64_t begin, int64_t end);

  // Appends an entry that holds one row of an input, and nothing else.
  void TakeRow(size_t input, int64_t row);

  // Appends an empty entry or, where entries are rows, a row of zeros.
  void Blank();

  void EndSequence() { levels_.front().push_back(entries_); }
  Arrangement Finish();

 private:
  const KernelArgs& args_;
  Arrangement result_;
  std::vector<Offsets> levels_;  // That of the sequences, and then the nested ones.
  int64_t entries_ = 0;
};

// An operator's inputs, as both its own inference rule and that of its gradient see them.
class Operands {
 public:
  Operands(InferContext& ctx, size_t first) : ctx_(ctx), first_(first) {}

  const Op& op() const { return ctx_.op(); }
  size_t size() const { return ctx_.num_inputs() - first_; }
  const VarType& operator[](size_t i) const { return ctx_.In(first_ + i); }
  std::string Describe(size_t i) const { return ctx_.Describe(first_ + i); }

  // Checks the attribute `level` against input i, and rewrites it to count from the front.
  int Level(size_t i = 0) const;

  // Throws unless input i has this row shape and depth. `role` completes "but must hold ...".
  void Require(size_t i, const Shape& shape, int depth, std::string_view role) const;

  // The same for an input that holds one integer in a row, as a scalar or not.
  void RequireNumbers(size_t i, int depth, std::string_view role) const;

 private:
  InferContext& ctx_;
  size_t first_;
};

struct Rearrangement {
  std::string type;
  std::vector<OpDef::Input> inputs;  // Rows move from the first, and from those with kSameDType.
  std::map<std::string, AttrKind> attrs;
  VarType (*infer)(const Operands&);
  Arrangement (*arrange)(const KernelArgs&);
};

// Defines the operator, and `<type>_grad`. That takes the result's gradient before the same
// inputs, and gives a gradient for each input that rows move from.
bool DefineRearrangement(const Rearrangement& definition);

// The operator's attribute `level`, once inference has resolved it.
inline int LevelOf(const KernelArgs& args) { return static_cast<int>(args.op.Int("level")); }

// The `count` coarsest levels of the first input. Throws unless all inputs with rows have those
// levels, and equally many entries beneath them.
LoD SharedLevels(const KernelArgs& args, int count);

// `type` under `depth` levels. Throws if that passes the limit.
VarType Deepened(const VarType& type, int depth);

}  // namespace lodrt
