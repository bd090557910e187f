#pragma once

#include <map>
#include <string_view>
#include <tuple>

#include "framework/ir/editor.h"

namespace lodrt {

inline constexpr int kMaxBlockNesting = 8;

// Appends operators to one block of a program, through an Editor. Python, autodiff, the passes and
// the file reader all build through it, so they all meet the same checks. A call that throws leaves
// the program valid.
class Builder {
 public:
  // kUser:       symbols follow ids. Otherwise a file or an earlier program says which have them.
  // kFile:       for reading a saved program.
  // kRuntime:    may emit internal operators.
  // kOptimizing: may too, and an operator that the block already has gives its earlier outputs.
  enum class Mode { kUser, kFile, kRuntime, kOptimizing };

  // Builds the root block.
  explicit Builder(Program& program, Mode mode = Mode::kUser);
  virtual ~Builder() = default;

  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Program& program() const { return program_; }
  Editor editor() const { return Editor(program_); }
  const Ops& ops() const { return ops_; }
  const VarType& Type(Var var) const { return program_.Type(var); }
  bool is_root() const { return parent_ == nullptr; }
  bool in_step() const { return program_.blocks[block_].is_step; }

  // What the operators emitted from now on will carry. All blocks of a program share it.
  Origin& origin() { return root_.origin_; }

  // These add to the root block, from any block. A name that is taken is an error.
  Var AddInput(InputSpec spec) { return editor().AddInput(std::move(spec)); }
  Var AddState(StateSpec spec) { return editor().AddState(std::move(spec)); }

  // The state named kRandomStateName, added on first use.
  Var RandomState();

  // Gives an integer variable the strings that its ids stand for.
  void SetSymbols(Var var, const VocabularyPtr& symbols);

  // Emits an operator, and returns its outputs. Work that is the same at every turn of a loop goes
  // to the enclosing block: an operator on outer variables alone, and a row-wise one on static
  // inputs.
  Vars EmitAll(std::string_view type, Vars inputs, Attrs attrs = {});
  Var Emit(std::string_view type, Vars inputs, Attrs attrs = {});

  // A rowless tensor that is filled with `value`.
  Var Constant(DType dtype, double value, const Shape& shape = {});

  // An int64 for each row of `like`, which names its place in the whole batch: its sample, and its
  // position in every sequence and loop around it. With `per_sequence`, the innermost position is
  // left out. Random operators draw from these, so no pass or thread changes a draw.
  Var RowKeys(Var like, bool per_sequence);

  // Those keys for the sequences of the step that this block is or lies in, or kNoVar.
  Var StepKeys() { return BlockKeys(false); }

  // `var` as this block reads it: in a step, an outer variable with rows becomes a static input.
  Var Import(Var var);

 protected:
  enum class BlockKind { kStep, kPerSample, kPerBatch };

  Builder(Builder& parent, Ops& ops, BlockKind kind);

  // What inner blocks do differently.
  virtual bool Hoists(const Vars& outer_inputs) const;
  virtual Var ImportOuter(Var var);
  virtual Var OuterOfStatic(Var var) const;
  virtual Var BlockKeys(bool per_sequence);

 private:
  friend class ControlBuilder;
  friend class LoopBuilder;

  const VarInfo& Info(Var var) const;
  void RefuseMixing(const Op& op, const std::vector<VarType>& outputs);
  void RefuseSums(std::string_view type, const Vars& inputs) const;
  Vars Append(const OpDef& def, Vars inputs, Attrs attrs);
  bool is_runtime() const { return mode_ == Mode::kRuntime || mode_ == Mode::kOptimizing; }

  // An argument of this block, which starts as `outer` or as a part of it.
  Var AddArgument(std::string_view stem, VarType type, Var outer);

  // To be called once an operator has been added to this block.
  void FollowSymbolsOfLast();

  Program& program_;
  Builder& root_;
  Builder* const parent_ = nullptr;
  Ops& ops_;
  const int block_ = kRootBlock;
  const Mode mode_;
  const bool per_sample_ = false;  // Whether it, or a block around it, runs on part of the batch.
  Origin origin_;
  std::map<std::tuple<const OpDef*, Vars, Attrs>, Vars> emitted_;
};

}  // namespace lodrt
