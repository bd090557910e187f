#pragma once

#include <initializer_list>

#include "fluid/data_flow.h"
#include "fluid/tensor.h"
#include "operators/expr.h"
#include "platform/error.h"

namespace lodrt::fluid {

// Fluid takes types from the run, and we need them at the start of a loop or a program. So a
// translation that finds one too late revises its assumptions, throws Restart, and is repeated
// until they reach a fixed point.
struct Assumptions {
  std::map<std::string, Tensor> inputs;   // Those with more LoD levels than they declare.
  std::map<std::string, Tensor> carried;  // The type that a rewritten variable ends up with.
  std::set<int64_t> plain_loops;          // Blocks of loops that the engine turned out not to take.
};

struct Restart {};

// What a translation is for. translate.h says how they differ.
enum class Use { kModel, kScript, kScriptWithIndependentFeeds };

// An error that already names its Fluid operator, so the blocks around it leave it alone.
class RuleError : public Error {
  using Error::Error;
};

// Runs a Fluid program on symbols: it knows what each variable holds now, and has one rule for
// each operator emit ours. A rewritten variable just holds another value, so the result is in
// single assignment.
class Translator {
 public:
  Translator(Program& target, const ProgramDesc& source, Assumptions& assumptions, Use use);

  // Makes a parameter known, or adds an input.
  void Declare(const VarDesc& var);

  // Notes who reads each variable. Only blocks need that.
  void CountReads(const OpList& ops, const Names& fetches);

  void Apply(const OpDesc& op);

  const ProgramDesc& source() const { return source_; }
  Assumptions& assumptions() const { return assumptions_; }
  bool for_model() const { return use_ == Use::kModel; }
  bool has_independent_feeds() const { return use_ == Use::kScriptWithIndependentFeeds; }
  Builder& builder() const { return *builder_; }
  const VarDesc* Declaration(std::string_view name) const;

  // Variables by name. Find gives null for one that holds nothing. Only Get emits a recipe.
  const Tensor* Find(const std::string& name);
  Tensor Peek(const std::string& name);
  Tensor Get(const std::string& name) { return Force(Peek(name)); }
  void Set(const std::string& name, Tensor value) { values_[name] = std::move(value); }
  Tensor Force(Tensor x);

  // The operator that is being translated, and its slots. An output may be absent.
  const OpDesc& op() const { return *op_; }
  Tensor In(std::string_view slot);
  std::vector<Tensor> Ins(std::string_view slot);
  void Out(std::string_view slot, const Tensor& value);

  Expr operator()(Var var) const { return {*builder_, var}; }
  Expr operator()(const Tensor& x) { return {*builder_, x.var == kNoVar ? Force(x).var : x.var}; }

  // `var`, laid out as `model` is.
  Tensor Like(const Tensor& model, Var var) const;

  // `var` with no LoD that Fluid sees, or with that many levels.
  Tensor Plain(Var var, int levels = 0) const { return {builder_->Type(var), var, levels}; }

  // Starts again if x has its LoD from an input, and so can be given this one.
  void AskOfInput(const Tensor& x, int depth, int levels);

  // The variables that the block of `op` writes, and that outlive one pass through it.
  Names Outliving(const OpDesc& op);

  // While one lives, operators go to `builder`. At its end, the variables that the block of `op`
  // wrote hold what they did before.
  class Scope {
   public:
    Scope(Translator& translator, Builder& builder, const OpDesc& op);
    ~Scope();

    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Translator& translator_;
    Builder* const outer_;
    std::map<std::string, std::optional<Tensor>> before_;
  };

  // Whether some `while` may run more or fewer turns for a sample because of its neighbours.
  bool turns_depend_on_batch = false;

 private:
  Tensor AddInput(const VarDesc& var);
  Tensor AddParameter(const VarDesc& var);

  const ProgramDesc& source_;
  Assumptions& assumptions_;
  const Use use_;
  Builder root_;
  Builder* builder_ = &root_;
  const OpDesc* op_ = nullptr;
  std::map<std::string, VarDesc, std::less<>> declarations_;
  std::map<std::string, Tensor> values_;
  std::map<std::string, int64_t> reads_;
};

// Translates the operator that the translator is at.
using Rule = void (*)(Translator&);

// Each file of rules/ calls this once, when the library loads.
bool DefineRules(std::initializer_list<std::pair<const char*, Rule>> rules);
const std::map<std::string, Rule, std::less<>>& AllRules();

}  // namespace lodrt::fluid
