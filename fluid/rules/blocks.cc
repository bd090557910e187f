// while and conditional_block. Fluid's blocks rewrite the variables around them, and ours take
// values and yield new ones.

#include <algorithm>

#include "fluid/rules/loops.h"
#include "framework/ir/control_builder.h"

namespace lodrt::fluid {
namespace {

constexpr int64_t kMaxIterations = 1'000'000;

// The variables that a block hands on.
class Carried {
 public:
  explicit Carried(Translator& t) : t_(t), op_(t.op()) {
    for (const std::string& name : t.Outliving(op_)) {
      const auto assumed = t.assumptions().carried.find(name);
      const bool is_set = t.Find(name) != nullptr;
      if (!is_set && assumed == t.assumptions().carried.end()) {
        untyped_.push_back(name);
        continue;
      }
      const Tensor x =
          is_set ? t.Force(AsCarried(t, name, t.Get(name))) : Placeholder(t, assumed->second);
      names_.push_back(name);
      before_.push_back({.type = x.type, .var = x.var, .levels = x.levels, .padded = x.padded});
    }
  }

  Vars before() const {
    Vars vars;
    for (const Tensor& x : before_) vars.push_back(x.var);
    return vars;
  }

  void Bind(const Vars& vars) const {
    for (size_t i = 0; i < names_.size(); ++i) t_.Set(names_[i], t_.Like(before_[i], vars[i]));
  }

  // Translates the block, and returns what the variables hold after it.
  Vars Run() const {
    for (const OpDesc& op : t_.source()[op_.Int(kSubBlock)].ops) t_.Apply(op);
    bool revised = false;
    for (const std::string& name : untyped_) {
      const Tensor* x = t_.Find(name);
      if (x == nullptr) continue;
      t_.assumptions().carried[name] = {.type = x->type, .levels = x->levels, .padded = x->padded};
      revised = true;
    }
    if (revised) throw Restart();
    Vars after;
    for (size_t i = 0; i < names_.size(); ++i)
      after.push_back(t_(AsReplacing(t_, names_[i], t_.Get(names_[i]), before_[i])));
    return after;
  }

 private:
  Translator& t_;
  const OpDesc& op_;
  Names names_;
  std::vector<Tensor> before_;
  Names untyped_;  // They hold nothing yet, so only the block can tell their types.
};

// The operator of that type that makes `var`, or null.
const Op* MadeBy(const Program& program, Var var, std::string_view type) {
  const Op* op = program.vars[var].producer;
  return op != nullptr && op->type() == type ? op : nullptr;
}

// Whether `var` says that a beam search has kept something: not (its number of rows == 0).
bool IsBeamAlive(const Program& program, Var var) {
  for (const char* type : {"logical_not", "equal", "fluid_row_count"}) {
    const Op* op = MadeBy(program, var, type);
    if (op == nullptr) return false;
    var = op->inputs[0];
  }
  return MadeBy(program, var, "fluid_beam_search") != nullptr;
}

// Whether the loop's condition asks anything of the batch, other than whether a beam is alive.
bool TurnsDependOnBatch(const Program& program, const Op& loop) {
  const auto sources = Sources(loop);
  Vars terms = {loop.control->predicate, loop.control->blocks[0].results.back()};
  Vars pending;
  std::set<Var> seen;
  while (!terms.empty()) {
    const Var var = terms.back();
    terms.pop_back();
    if (!seen.insert(var).second) continue;
    if (const Op* both = MadeBy(program, var, "logical_and")) {
      terms.insert(terms.end(), both->inputs.begin(), both->inputs.end());
    } else if (!IsBeamAlive(program, var)) {
      pending.push_back(var);
    }
  }
  for (seen.clear(); !pending.empty();) {
    const Var var = pending.back();
    pending.pop_back();
    if (program.Type(var).has_rows()) return true;
    if (!seen.insert(var).second) continue;
    const Op* op = program.vars[var].producer;
    const auto found = sources.find(var);
    const bool is_outer_argument =
        op == nullptr && found == sources.end() && program.vars[var].block != kRootBlock;
    if (is_outer_argument) return true;
    const Vars from = found != sources.end() ? found->second.values
                      : op != nullptr        ? op->inputs
                                             : Vars();
    pending.insert(pending.end(), from.begin(), from.end());
  }
  return false;
}

void While(Translator& t) {
  if (TranslateDynamicRnn(t)) return;
  const OpDesc& op = t.op();
  const std::string& condition = op.Input("Condition");
  const Carried carried(t);
  ControlBuilder loop(t.builder(), Scalar(t, t.Peek(condition)), carried.before(), kMaxIterations);
  {
    const Translator::Scope scope(t, loop.block(), op);
    carried.Bind(loop.arguments());
    Vars results = carried.Run();
    results.push_back(Scalar(t, t.Peek(condition)));
    loop.Yield(results);
  }
  const Vars after = loop.Finish();
  carried.Bind(after);
  const Program& program = t.builder().program();
  t.turns_depend_on_batch |= TurnsDependOnBatch(program, *program.vars[after[0]].producer);
}

Expr Condition(Translator& t) {
  const Names tested = Reads(t.op());
  LODRT_REQUIRE(!tested.empty(), "it has no condition.");
  if (t.op().Flag("is_scalar_condition")) return Scalar(t, t.Peek(tested[0]));
  Expr runs = Constant(t, DType::kBool, {1}, {1});
  for (const std::string& name : tested) {
    const Tensor x = t.Get(name);
    if (x.has_rows()) runs = runs.Apply("logical_and", {Cast(RowCount(t(x)), DType::kBool)});
  }
  return runs;
}

void ConditionalBlock(Translator& t) {
  const OpDesc& op = t.op();
  const Carried carried(t);
  ControlBuilder branches(t.builder(), Condition(t));
  {
    const Translator::Scope scope(t, branches.block(), op);
    carried.Bind(carried.before());
    branches.Yield(carried.Run());
  }
  branches.Yield(carried.before());
  carried.Bind(branches.Finish());
}

// layers.cond runs two conditional blocks, and then chooses between what they wrote.
void SelectInput(Translator& t) {
  const std::vector<Tensor> choices = t.Ins("X");
  LODRT_REQUIRE(choices.size() == 2, "it has {} choices, and only 2 are supported.",
                choices.size());
  ControlBuilder branches(t.builder(), Cast(Scalar(t, t.In("Mask")), DType::kBool));
  branches.Yield({choices[1].var});
  branches.Yield({choices[0].var});
  t.Out("Out", t.Like(choices[1], branches.Finish()[0]));
}

const bool kDefined = DefineRules({
    {"while", While},
    {"conditional_block", ConditionalBlock},
    {"select_input", SelectInput},
});

}  // namespace
}  // namespace lodrt::fluid
