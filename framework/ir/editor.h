#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/ir/program.h"

namespace lodrt {

// The one way to change a program. It checks each edit before it makes it, so a call that throws
// leaves the program valid, and it keeps producers and lists of operands up to date.
//
// Most code only appends, and uses a Builder, which decides in which block an operator belongs and
// then comes here. Code that changes finished blocks calls an Editor itself.
class Editor {
 public:
  // An operator that has passed its checks, and is not yet in the program.
  struct Draft {
    std::unique_ptr<Op> op;
    std::vector<VarType> outputs;
    int block;
  };

  // One operator in place of neighbouring ones. Their other values cease to exist.
  struct Fusion {
    std::vector<const Op*> members;
    const OpDef* def;
    Vars inputs;
    Vars outputs;
    std::unique_ptr<FusedBody> body;
  };

  explicit Editor(Program& program) : program_(program), vars_(program.vars.infos_) {}

  // A name that is taken is an error.
  Var AddInput(InputSpec spec);
  Var AddState(StateSpec spec);

  void Rename(Var var, std::string name) { vars_[var].name = std::move(name); }

  // Gives an integer variable the strings that its ids stand for.
  void SetSymbols(Var var, VocabularyPtr symbols);

  // Adding an operator takes two calls, so that the caller can look at its types in between.
  Draft Check(int block, const OpDef& def, Vars inputs, Attrs attrs, Origin origin) const;
  Vars Insert(Draft draft, Ops& ops, size_t position);

  // A new block starts with its arguments. It joins the program with the operator that holds it.
  int AddBlock(int parent, bool is_step);
  Var AddArgument(std::string_view stem, VarType type, int block);
  Vars AppendControl(Ops& ops, int block, std::unique_ptr<Control> control, Origin origin);

  // A loop's outputs are handed out while it is built, but nothing can read them before AppendLoop.
  Var ReserveOutput(std::string_view stem, VarType type);
  void AppendLoop(Ops& ops, int block, std::unique_ptr<Loop> loop, Origin origin);

  // The type of the output that stacks `inner`.
  VarType StackedType(const Loop& loop, Var inner) const;

  // Adds a stacked output to a finished loop, or finds the one that it has.
  Var AddStacked(Op& op, Var inner);

  // Adds an output to a finished `cond`, with a result for each of its blocks.
  Var AddCondOutput(Op& op, Var if_true, Var if_false);

  // Has a finished `while` carry one more value. `argument` comes from AddArgument.
  Var AddWhileOutput(Op& op, Var initial, Var argument, Var next);

  // The remaining edits are for the last passes, since a copy of the program would lose them.

  // `order` has each of `ops` once, and after those that it reads.
  void Reorder(Ops& ops, const std::vector<const Op*>& order);

  // `fusions` are in the order of `ops`.
  void Fuse(Ops& ops, std::vector<Fusion> fusions);

  // Gives each operator of the step its stage, and sorts them by that.
  void Schedule(Loop& loop, const std::vector<Stage>& stages, std::vector<size_t> unread_finals);

  // Makes tapes of some SavedValues of `gradient`.
  void AddTapes(Op& forward, Op& gradient, const std::vector<SavedValue>& saved);

  // Moves `forward` out of `ops` and into `gradient`, which must be its only reader.
  void AddReplay(Ops& ops, const Op& forward, Op& gradient);

 private:
  int BlockOf(const Op& op) const { return vars_[op.outputs.front()].block; }
  void RequireVisible(const Vars& vars, int block, std::string_view reader) const;
  void RequireRoom(size_t vars) const;
  Var NewVar(std::string_view stem, VarType type, int block, Op* producer = nullptr);
  Var Declare(const std::string& name, const VarType& type);
  Var AddControlOutput(Op& op, const Vars& results);
  void ListLoopOperands(Op& op) const;

  Program& program_;
  std::deque<VarInfo>& vars_;
};

}  // namespace lodrt
