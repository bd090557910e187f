// The `while` that Fluid's DynamicRNN writes, as a dynamic_rnn. With i the counter and T the table:
//   read_from_array(steps of x, i)         a step input
//   read_from_array([h0], i)               a memory, and a write after the increment is its update
//   shrink_rnn_memory(outer value, i, T)   a static input
//   write_to_array(y, i)                   an output, before the increment
//   increment(i), less_than(i, longest)    nothing
// Any other use of the counter, a step that mixes its sequences, or a later look at the loop's
// workings shows that it is no such loop. The translation then starts again, and makes a `while`.

#include <algorithm>
#include <utility>

#include "fluid/rules/loops.h"
#include "framework/ir/loop_builder.h"

namespace lodrt::fluid {
namespace {

using Kind = Recipe::Kind;

// The value of a variable that a dynamic_rnn does without.
Tensor Lost(const Tensor* was, int64_t block) {
  const auto emit = [block](Translator& at) -> Var { GiveUp(at, block); };
  return Deferred(was != nullptr ? *was : Tensor(), {Kind::kOther, {}, emit});
}

class Matcher {
 public:
  Matcher(Translator& t, Tensor table, std::string counter)
      : t_(t),
        op_(t.op()),
        block_(op_.Int(kSubBlock)),
        table_(std::move(table)),
        counter_(std::move(counter)),
        outliving_(t.Outliving(op_)),
        outer_(t.builder()) {}

  void Run() {
    const NameSet written = WrittenWithin(t_.source(), op_);
    for (const OpDesc& op : body()) PrepareOuter(op, written);
    LoopBuilder loop(outer_, table_.type.depth, /*reverse=*/false);
    loop.UseTable(table_.var);
    try {
      const Translator::Scope scope(t_, loop, op_);
      for (const std::string& name : outliving_) {
        if (t_.Find(name) != nullptr) t_.Set(name, Lost(t_.Find(name), block_));
      }
      for (const OpDesc& op : body()) {
        if (!Match(op, loop)) t_.Apply(op);
      }
      if (!closed_) GiveUp(t_, block_);
      loop.Finish();
    } catch (const Error&) {
      GiveUp(t_, block_);
    }
    for (const std::string& name : outliving_) t_.Set(name, Lost(t_.Find(name), block_));
    for (const auto& [name, stacked] : outputs_) t_.Set(name, Steps(stacked, table_));
  }

 private:
  const std::vector<OpDesc>& body() const { return t_.source()[block_].ops; }

  bool AtCounter(const OpDesc& op, std::string_view type) const {
    return op.type == type && op.Inputs("I") == Names{counter_};
  }

  bool IsTable(const Tensor& x) const { return x.var == table_.var; }

  // The rows of x are taken to be in rank order already. Returns them in the order of the batch.
  Tensor Unranked(const Tensor& x) {
    if (MadeAs(x, Kind::kRanked) && IsTable(x.recipe->of[1])) return x.recipe->of[0];
    const Tensor rows = x.padded ? t_.Force(x) : Rows(t_, t_.Force(x));
    const Origin origin = std::exchange(outer_.origin(), {"a memory with need_reorder=False"});
    const Expr entries = MarkMixed(Ungrouped(t_(rows), rows.hidden()));
    outer_.origin() = origin;
    return t_.Like(rows, entries.Apply("restore_order", {table_.var}));
  }

  // What the step takes from outside is made before the loop, where it may mix samples.
  void PrepareOuter(const OpDesc& op, const NameSet& written) {
    const bool shrinks = AtCounter(op, "shrink_rnn_memory");
    if (!shrinks && !AtCounter(op, "read_from_array")) return;
    const std::string& name = op.Input("X");
    if (t_.Find(name) == nullptr) return;
    const Tensor x = t_.Peek(name);
    if (shrinks && !written.contains(name)) {
      statics_[name] = Unranked(x);
    } else if (MadeAs(x, Kind::kSteps) && IsTable(x.recipe->of[1]) && !written.contains(name)) {
      steps_[name] = x;
    } else if (MadeAs(x, Kind::kOneElement)) {
      const Tensor& first = x.recipe->of[0];
      firsts_[name] =
          MadeAs(first, Kind::kFill) && !first.padded ? first.recipe->of[0] : Unranked(first);
    }
  }

  Tensor Inner(Var var, const Tensor& outer) const {
    Tensor x = t_.Plain(var);
    x.levels = std::min(outer.levels, x.type.depth);
    x.padded = outer.padded;
    return x;
  }

  bool Match(const OpDesc& op, LoopBuilder& loop) {
    if (AtCounter(op, "read_from_array") && !advanced_) return MatchRead(op, loop);
    if (AtCounter(op, "shrink_rnn_memory") && !advanced_) return MatchShrink(op, loop);
    if (AtCounter(op, "write_to_array")) return MatchWrite(op, loop);
    if (op.Inputs("X") != Names{counter_}) return false;
    if (op.type == "increment" && !advanced_)
      return advanced_ = op.Output("Out") == counter_ && op.Float("step", 1) == 1;
    if (op.type != "less_than" || !advanced_ || op.Output("Out") != op_.Input("Condition"))
      return false;
    const Tensor limit = t_.Peek(op.Input("Y"));
    return closed_ = MadeAs(limit, Kind::kLongest) && IsTable(limit.recipe->of[0]);
  }

  bool MatchRead(const OpDesc& op, LoopBuilder& loop) {
    const std::string& name = op.Input("X");
    if (const auto found = steps_.find(name); found != steps_.end()) {
      t_.Set(op.Output("Out"),
             Inner(loop.StepInput(found->second.recipe->of[0].var), found->second));
      return true;
    }
    const auto first = firsts_.find(name);
    if (first == firsts_.end()) return false;
    if (!memories_.contains(name)) memories_[name] = loop.Memory(first->second.var);
    t_.Set(op.Output("Out"), t_.Plain(memories_[name]));
    return true;
  }

  bool MatchShrink(const OpDesc& op, LoopBuilder& loop) {
    if (!IsTable(t_.Get(op.Input("RankTable")))) return false;
    const auto found = statics_.find(op.Input("X"));
    t_.Set(op.Output("Out"), found == statics_.end()
                                 ? t_.Peek(op.Input("X"))
                                 : Inner(loop.StaticInput(found->second.var), found->second));
    return true;
  }

  bool MatchWrite(const OpDesc& op, LoopBuilder& loop) {
    const std::string& name = op.Output("Out");
    const Tensor x = t_.Get(op.Input("X"));
    if (advanced_) {
      if (memories_.contains(name)) loop.UpdateMemory(memories_[name], x.var);
      return true;
    }
    if (t_.Find(name) != nullptr || x.lead() != 1 || x.hidden() > 0) return false;
    outputs_[name] = t_.Plain(loop.Stack(x.var), table_.levels + x.levels);
    return true;
  }

  Translator& t_;
  const OpDesc& op_;
  const int64_t block_;
  const Tensor table_;
  const std::string counter_;
  const Names outliving_;
  Builder& outer_;

  // By the name of the Fluid variable.
  std::map<std::string, Tensor> steps_;
  std::map<std::string, Tensor> statics_;
  std::map<std::string, Tensor> firsts_;
  std::map<std::string, Var> memories_;
  std::map<std::string, Tensor> outputs_;

  bool advanced_ = false;  // Whether the increment has been passed,
  bool closed_ = false;    // and the comparison.
};

}  // namespace

bool TranslateDynamicRnn(Translator& t) {
  const int64_t block = t.op().Int(kSubBlock);
  const std::string& name = t.op().Input("Condition");
  const Tensor condition = t.Peek(name);
  if (!MadeAs(condition, Kind::kHasSteps) || t.assumptions().plain_loops.contains(block))
    return false;

  // The body must set the condition once, by comparing a counter that it also sets once.
  const auto only_writer = [&](const std::string& written) {
    OpList writers;
    Walk(t.source(), t.op(), [&](const OpDesc& op) {
      if (std::ranges::count(Writes(op), written) > 0) writers.push_back(&op);
    });
    return writers.size() == 1 ? writers.front() : nullptr;
  };
  const OpDesc* comparison = only_writer(name);
  if (comparison == nullptr || comparison->type != "less_than") return false;
  const std::string& counter = comparison->Input("X");
  if (only_writer(counter) == nullptr || t.Find(counter) == nullptr || !IsZero(t.Peek(counter)))
    return false;
  Matcher(t, condition.recipe->of[0], counter).Run();
  return true;
}

}  // namespace lodrt::fluid
