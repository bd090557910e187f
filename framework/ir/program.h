#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "framework/tensor/lod_tensor.h"
#include "framework/tensor/vocabulary.h"

namespace lodrt {

struct Graph;
struct Op;
struct OpDef;

// A variable, as its position in Program::vars. Each is assigned once.
using Var = int32_t;
using Vars = std::vector<Var>;
inline constexpr Var kNoVar = -1;

enum class VarKind { kTensor, kRankTable, kSparseRows, kUpdate, kArray, kTapeLayout };

// A variable's row domain is its block and its `depth`. In a step, all variables of depth 0 have
// one row for each live sequence. Any other two agree if their numbers of samples and their LoDs
// do, which is checked when an operator runs. An array has the type of its elements, but for
// `kind`.
struct VarType {
  DType dtype = DType::kFloat32;
  Shape shape = {};
  int depth = kRowless;  // LoD levels. For a rank table, the level that it ranks.
  VarKind kind = VarKind::kTensor;

  bool is_tensor() const { return kind == VarKind::kTensor; }
  bool has_rows() const { return depth != kRowless; }
  int64_t width() const { return NumElements(shape); }
  VarType WithShape(Shape other) const { return {dtype, std::move(other), depth}; }
  VarType WithDepth(int other) const { return {dtype, shape, other}; }
  VarType AsArray() const { return {dtype, shape, depth, VarKind::kArray}; }
  VarType Element() const { return {dtype, shape, depth}; }

  // Such as "float32 rows of shape (4,) under 1 LoD level".
  std::string ToString() const;

  bool operator==(const VarType&) const = default;
};

inline constexpr int kRootBlock = 0;

struct VarInfo {
  std::string name;
  VarType type;
  int block = kRootBlock;
  Op* producer = nullptr;  // Null for inputs, state and the arguments of a block.
  VocabularyPtr symbols = nullptr;
};

// A program's variables. Anything may read them, but only an Editor can add or change one.
class VarTable {
 public:
  const VarInfo& operator[](Var var) const { return infos_[var]; }
  size_t size() const { return infos_.size(); }
  auto begin() const { return infos_.begin(); }
  auto end() const { return infos_.end(); }

 private:
  friend class Editor;

  std::deque<VarInfo> infos_;
};

struct BlockInfo {
  int parent = kRootBlock;  // The root is its own.
  bool is_step = false;     // Whether it is the step of a `dynamic_rnn`.
};

using Attr = std::variant<int64_t, double, std::string, std::vector<int64_t>>;
using Attrs = std::map<std::string, Attr, std::less<>>;

// Where an operator came from. Autodiff and the passes hand it on.
struct Origin {
  std::string location;      // The user's "file.py:line", if known.
  bool is_gradient = false;  // Whether autodiff emitted it.
  std::string type = {};     // The name that errors give it, if a pass made it out of others.
};

using Ops = std::vector<std::unique_ptr<Op>>;

// What the passes decide about how a loop runs. Files never hold it.
//
// An ordinary output is scattered into batch order, and gathered again by its reader. A tape is a
// stacked output that stays in the order of the steps that wrote it. Its one reader is the loop's
// gradient, which retraces the same threads, groups and chunks, from the last step to the first.
//
// A tape of a large state would not fit in memory. Then the gradient holds a copy of the forward
// loop, and replays that for one chunk at a time, from a checkpoint at the chunk's start.
struct LoopSchedule {
  enum class TapeRole { kNone, kWrites, kReads, kReplays };

  // The memories whose final value nothing reads. A sequence's last step need not update them.
  std::vector<size_t> unread_finals;

  TapeRole tape_role = TapeRole::kNone;
  std::vector<size_t> tapes;  // Among the writer's stacked outputs, or the reader's step inputs.
  Var tape_layout = kNoVar;   // A TapeLayout, which the writer makes and the reader takes.

  std::unique_ptr<Op> replayed;  // With kReplays, the loop whose outputs are the tapes.
};

// The step block of a `dynamic_rnn`, and how it is tied to the variables around it. Shared
// variables (Program::IsShared) are read in the step under their own numbers.
struct Loop {
  struct Binding {
    Var outer;
    Var inner;
  };
  struct Memory {
    Var initial;          // Outer: one row for each sequence, or rowless.
    Var inner;            // Its value at the start of a step.
    Var update = kNoVar;  // Inner: its value for the next step.
    Var final = kNoVar;   // Outer.
  };
  struct Sum {
    Var outer;
    Var inner;
    Var like;  // The inner static input whose rows it has, or kNoVar for a rowless sum.
  };

  Var table = kNoVar;
  bool reverse = false;
  std::vector<Binding> step_inputs;
  std::vector<Binding> static_inputs;
  std::vector<Memory> memories;
  Ops ops;
  std::vector<Binding> stacked;  // Outputs that hold every step, in the input's order.
  std::vector<Sum> sums;         // Outputs that are added up over the steps.

  const Loop* gradient_of = nullptr;  // The loop that it differentiates, if the program has it.
  LoopSchedule schedule;
};

// The blocks of a `while` or a `cond`. They read the variables around them under their own numbers.
//   cond:  two blocks with no arguments. The outputs are the results of the one that `predicate`
//          chooses.
//   while: one block, whose arguments start as `initial`. Its results are their next values, and
//          then the next predicate. The outputs are the arguments once the predicate is false.
// A rowless predicate decides for the whole batch. With one for each sample, a block runs on just
// the samples that chose it, and a rowless output is the sum over the blocks. An array that such a
// `while` carries is never cut down: each element holds the samples that took its turn.
struct Control {
  struct Block {
    Vars arguments;
    Ops ops;
    Vars results;
  };

  Var predicate = kNoVar;
  Vars initial;
  std::vector<Block> blocks;
  int64_t max_iterations = 0;

  bool is_while() const { return blocks.size() == 1; }
};

// When an operator of a step block runs: once before or after a chunk of steps, or at each step.
enum class Stage { kBefore, kStep, kAfter };

// What a fused operator runs in place of the operators that it was made of.
struct FusedBody {
  virtual ~FusedBody() = default;

  // The graph within it, if it has one. Passes and the verifier treat that as they do any other.
  virtual Graph* inner_graph() { return nullptr; }

  // Text that is equal only for bodies that do the same, if it has one.
  virtual std::optional<std::string> Fingerprint() const { return std::nullopt; }

  std::vector<Origin> parts;  // The type and the line of each of those operators.
};

struct Op {
  const OpDef* def = nullptr;
  Vars inputs;  // With a block, every outer variable that it reads.
  Vars outputs;
  Attrs attrs;
  Origin origin;
  std::unique_ptr<Loop> loop;
  std::unique_ptr<Control> control;

  // Only passes set these two, and files never hold them.
  Stage stage = Stage::kStep;
  std::unique_ptr<FusedBody> fused;

  const std::string& type() const;

  // Whether it is of that type. Throws if there is no such type, so that a mistyped name cannot
  // quietly turn a rewrite off. Use it instead of comparing type() with a string.
  bool Is(std::string_view type) const;

  // The operators of each block that it holds.
  std::vector<Ops*> Blocks() const;

  // The builder has checked the attributes against the operator's schema.
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  const std::vector<int64_t>& Ints(std::string_view name) const;
};

// A variable that the caller feeds.
struct InputSpec {
  std::string name;
  VarType type;
  std::string source = {};  // The feed key that it reads. The builder turns "" into `name`.
  VocabularyPtr symbols = nullptr;
  std::optional<std::string> unknown = std::nullopt;  // Stands in for strings not in `symbols`.
  Var var = kNoVar;                                   // The builder sets it.
};

struct Initializer {
  enum class Kind { kConstant, kUniform, kNormal, kValues };

  Kind kind = Kind::kConstant;
  double first = 0;                                     // The value, the low end or the mean.
  double second = 0;                                    // The high end or the deviation.
  std::shared_ptr<const std::string> values = nullptr;  // For kValues: the raw elements.
};

// A named rowless variable that the executor keeps between runs.
struct StateSpec {
  enum class Role { kParameter, kOptimizer, kRandom };

  std::string name;
  VarType type;
  Role role = Role::kParameter;
  Initializer initializer = {};

  // How optimizers treat a parameter.
  bool trainable = true;
  bool need_clip = true;
  double learning_rate = 1;  // A factor on the optimizer's own.

  // The coefficients of its own regularizer. With neither, it takes the optimizer's weight decay.
  std::optional<double> l1_decay = std::nullopt;
  std::optional<double> l2_decay = std::nullopt;

  Var var = kNoVar;  // The builder sets it.
};

// The state that keys random draws: int64 {seed, updates so far}. The executor maintains it.
inline constexpr std::string_view kRandomStateName = "lodrt.random";

// Pure operators in single assignment, each after the operators that it reads. Only an Editor
// changes a program, so every program is valid. Adding never changes what a variable means.
struct Program {
  VarTable vars;
  std::vector<InputSpec> inputs;
  std::vector<StateSpec> states;
  Ops ops;

  std::map<std::string, Var, std::less<>> declared;  // Inputs and state, by name.
  std::vector<BlockInfo> blocks = {BlockInfo{}};

  const VarType& Type(Var var) const { return vars[var].type; }
  const std::string& Name(Var var) const { return vars[var].name; }

  // Whether `var` is the same for all sequences and steps. A rowless variable of a step is not: it
  // is a term of a sum over them.
  bool IsShared(Var var) const { return !Type(var).has_rows() && !InStep(var); }
  bool InStep(Var var) const { return blocks[vars[var].block].is_step; }

  // Whether an operator of `block` may read `var` under its own number.
  bool IsVisible(Var var, int block) const;

  // One line for each operator.
  std::string ToString() const;
};

// A program together with the variables that are wanted of it.
struct Graph {
  Program program;
  Vars results;
};

// Visits every operator, those in blocks too, each before its own block.
void ForEachOp(const Ops& ops, const std::function<void(const Op&)>& visit);

// The variables from outside that the blocks of `control` read.
Vars Captures(const Control& control);

// What an output or an argument of a `while` or a `cond` takes its value from, and what chooses.
struct ControlSources {
  Vars values;
  Vars predicates;
};
std::map<Var, ControlSources> Sources(const Op& op);

// The inputs and the outputs that an operator with these blocks must list.
Vars InputsOf(const Program& program, const Loop& loop);
Vars OutputsOf(const Loop& loop);
Vars InputsOf(const Control& control);

// A stacked output of a loop that its gradient takes as a step input, by its place in each list.
struct SavedValue {
  size_t output;
  size_t input;
};

// Those that `gradient` reads straight from its forward loop, in the order of the outputs.
std::vector<SavedValue> SavedValues(const Loop& gradient);

}  // namespace lodrt
