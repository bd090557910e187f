#include "framework/autodiff/autodiff.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "framework/autodiff/gradient_terms.h"
#include "framework/autodiff/recomputer.h"
#include "framework/ir/control_builder.h"
#include "framework/ir/copier.h"
#include "framework/ir/loop_builder.h"
#include "framework/ir/op_registry.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// The float variables that depend on the ones that a gradient is taken on.
using ActiveSet = std::set<Var>;

void SpreadActivity(const Program& program, const Ops& ops, ActiveSet& active) {
  const auto activate = [&](Var var) {
    const VarType& type = program.Type(var);
    if (type.kind != VarKind::kUpdate && IsFloat(type.dtype)) active.insert(var);
  };
  for (const auto& op : ops) {
    if (std::ranges::none_of(op->inputs, [&](Var var) { return active.contains(var); })) continue;
    std::ranges::for_each(op->outputs, activate);
    if (!op->loop) continue;
    for (const auto* inputs : {&op->loop->step_inputs, &op->loop->static_inputs}) {
      for (const auto& input : *inputs) {
        if (active.contains(input.outer)) activate(input.inner);
      }
    }
    for (const auto& memory : op->loop->memories) activate(memory.inner);
    SpreadActivity(program, op->loop->ops, active);
  }
}

Var FillLike(Builder& builder, Var like, double value) {
  const VarType& type = builder.Type(like);
  const Var row = builder.Constant(type.dtype, value, type.shape);
  return type.has_rows() ? builder.Emit("broadcast_rows", {row, like}) : row;
}

Origin GradientOrigin(const Op& op) {
  return {op.origin.location, true, "gradient of " + op.type()};
}

}  // namespace

// The reverse sweep over one block. For a step block it builds another loop, which runs the other
// way: its step inputs are the saved forward values, its memories are the gradients of the forward
// memories, and its sums are the gradients of whatever the steps shared.
class Backward {
 public:
  Backward(Builder& builder, const ActiveSet& active) : builder_(builder), active_(active) {}

  Builder& builder() const { return builder_; }
  bool IsActive(Var var) const { return active_.contains(var); }
  GradientTerms& TermsOf(Var var) { return terms_.try_emplace(var, builder_, var).first->second; }

  void Sweep(const Ops& ops) {
    // By index, since the root block grows meanwhile.
    for (size_t i = ops.size(); i-- > 0;) {
      Op& op = *ops[i];
      const auto has_terms = [&](Var var) { return terms_.contains(var); };
      const auto is_active = [&](Var var) { return IsActive(var); };
      if (std::ranges::none_of(op.outputs, has_terms)) continue;
      if (std::ranges::none_of(op.inputs, is_active)) continue;
      builder_.origin() = GradientOrigin(op);
      if (op.loop) {
        SweepLoop(op);
      } else if (op.control && !op.control->is_while()) {
        SweepCond(op);
      } else {
        LODRT_REQUIRE(op.def->gradient,
                      "{} has no gradient (built at {}). {} the path with lr.stop_gradient.",
                      op.origin.is_gradient ? "The " + op.origin.type : op.type(),
                      op.origin.location,
                      op.control ? "Train a loop with DynamicRNN, or cut" : "Cut");
        op.def->gradient(GradContext(*this, op));
      }
    }
  }

  // The whole gradient of `var`, or kNoVar if it has none.
  Var Gradient(Var var, bool allow_sparse = false) {
    const auto found = terms_.find(var);
    return found == terms_.end() ? kNoVar : found->second.Total(allow_sparse);
  }

  // Adds `term` to the gradient of `var`, summed over whatever `var` was broadcast along.
  void AddTerm(Var var, Var term) {
    const VarType& type = Type(var);
    const int64_t rank = std::ssize(Type(term).shape);
    const int64_t extra = rank - std::ssize(type.shape);
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t wanted = axis < extra ? 1 : type.shape[axis - extra];
      if (Type(term).shape[axis] != wanted)
        term = builder_.Emit("reduce_sum", {term}, {{"axis", axis}});
    }
    if (Type(term).shape != type.shape)
      term = builder_.Emit("reshape", {term}, {{"shape", type.shape}});
    if (!type.has_rows() && Type(term).has_rows()) term = builder_.Emit("sum_rows", {term});
    TermsOf(var).Add(term);
  }

  // The forward variable `var`, as the gradient's block reads it.
  Var Forward(Var var) { return forward_ ? forward_->Get(var) : var; }

 private:
  Backward(Backward& parent, Op& forward_op, LoopBuilder& step)
      : builder_(step),
        active_(parent.active_),
        parent_(&parent),
        forward_op_(&forward_op),
        step_(&step),
        forward_(std::in_place, step.program(), step, [this](Var var) { return FindSaved(var); }) {}

  const VarType& Type(Var var) const { return builder_.Type(var); }
  Var Zeros(Var like) const { return builder_.Constant(Type(like).dtype, 0, Type(like).shape); }

  // Saves a value of the forward step, unless it is there already or is better computed again.
  Var FindSaved(Var var) {
    if (!Type(var).has_rows()) return var;
    const Loop& loop = *forward_op_->loop;
    for (const auto& input : loop.step_inputs) {
      if (input.inner == var) return step_->StepInput(parent_->Forward(input.outer));
    }
    for (const auto& input : loop.static_inputs) {
      if (input.inner == var) return step_->StaticInput(parent_->Forward(input.outer));
    }
    const Op* producer = builder_.program().vars[var].producer;
    if (producer != nullptr && producer->def->recomputed) return kNoVar;
    const Var saved = builder_.editor().AddStacked(*forward_op_, var);
    return step_->StepInput(parent_->Forward(saved));
  }

  void SweepLoop(Op& op) {
    const Loop& loop = *op.loop;
    const Var table = Forward(loop.table);
    LoopBuilder step(builder_, Type(table).depth, !loop.reverse);
    step.UseTable(table);
    step.SetGradientOf(loop);
    Backward inner(*this, op, step);

    const auto seed = [&](Var var, Var gradient) { inner.TermsOf(var).Add(gradient); };
    for (const auto& output : loop.stacked) {
      if (const Var grad = Gradient(output.outer); grad != kNoVar)
        seed(output.inner, step.StepInput(grad));
    }
    for (const auto& sum : loop.sums) {
      if (const Var grad = Gradient(sum.outer); grad != kNoVar)
        seed(sum.inner, step.StaticInput(grad));
    }
    std::vector<std::pair<Loop::Memory, Var>> carried;
    for (const auto& memory : loop.memories) {
      if (!IsActive(memory.inner)) continue;
      const Var grad = Gradient(memory.final);
      carried.emplace_back(memory, step.Memory(grad != kNoVar ? grad : Zeros(memory.inner)));
      seed(memory.update, carried.back().second);
    }

    inner.Sweep(loop.ops);

    builder_.origin() = GradientOrigin(op);
    std::vector<std::pair<Var, Var>> results = inner.LeaveStep();
    for (const auto& [memory, gradient_memory] : carried) {
      const Var grad = inner.Gradient(memory.inner);
      step.UpdateMemory(gradient_memory, grad != kNoVar ? grad : Zeros(memory.inner));
      if (IsActive(memory.initial))
        results.emplace_back(memory.initial, step.Final(gradient_memory));
    }
    step.Finish();
    for (const auto& [var, term] : results) AddTerm(var, term);
  }

  // Another `cond` on the same predicate. Each of its blocks runs the forward one again, so a
  // branch that is not taken has nothing to save.
  void SweepCond(const Op& op) {
    Program& program = builder_.program();
    Copier copier(program);
    ActiveSet sources;
    for (const Var var : op.inputs) {
      copier.Bind(var, Forward(var));
      if (!IsActive(var)) continue;
      LODRT_REQUIRE(Type(var).is_tensor(), "cond has no gradient on \"{}\", which is {}.",
                    program.Name(var), Type(var).ToString());
      sources.insert(var);
    }
    Vars seeds;
    for (const Var output : op.outputs) seeds.push_back(Gradient(output));

    const Origin origin = builder_.origin();
    ControlBuilder cond(builder_, copier.Map(op.control->predicate));
    for (const Control::Block& block : op.control->blocks) {
      copier.Copy(block.ops, cond.block());
      builder_.origin() = origin;
      ActiveSet active;
      for (const Var var : sources) active.insert(copier.Map(var));
      SpreadActivity(program, cond.block().ops(), active);

      Backward inner(cond.block(), active);
      for (size_t i = 0; i < seeds.size(); ++i) {
        if (seeds[i] != kNoVar) inner.TermsOf(copier.Map(block.results[i])).Add(seeds[i]);
      }
      inner.Sweep(cond.block().ops());
      Vars terms;
      for (const Var var : sources) {
        const Var term = inner.Gradient(copier.Map(var));
        terms.push_back(term != kNoVar ? term : FillLike(cond.block(), copier.Map(var), 0));
      }
      cond.Yield(terms);
    }
    const Vars terms = cond.Finish();
    auto term = terms.begin();
    for (const Var var : sources) AddTerm(var, *term++);
  }

  // Makes loop outputs of the gradients on what the step read from outside. Returns each outer
  // variable with its term, which can be read once the loop is finished.
  std::vector<std::pair<Var, Var>> LeaveStep() {
    const Loop& loop = *forward_op_->loop;
    std::vector<std::pair<Var, Var>> results;
    for (const auto& input : loop.step_inputs) {
      const Var grad = IsActive(input.inner) ? Gradient(input.inner) : kNoVar;
      if (grad != kNoVar) results.emplace_back(input.outer, step_->Stack(grad));
    }
    for (const auto& input : loop.static_inputs) {
      const Var grad = IsActive(input.inner) ? Gradient(input.inner) : kNoVar;
      if (grad != kNoVar) results.emplace_back(input.outer, step_->Sum(grad, Forward(input.inner)));
    }
    for (auto& [var, terms] : terms_) {
      if (!builder_.program().IsShared(var)) continue;
      for (const Var term : terms.TermsOfStep())
        results.emplace_back(var, step_->Sum(term, kNoVar));
      for (const auto& [ids, rows] : terms.sparse()) {
        parent_->TermsOf(var).AddRows({step_->Stack(ids), step_->Stack(rows)});
      }
    }
    return results;
  }

  Builder& builder_;
  const ActiveSet& active_;
  std::map<Var, GradientTerms> terms_;

  // For a step block only.
  Backward* parent_ = nullptr;
  Op* forward_op_ = nullptr;
  LoopBuilder* step_ = nullptr;
  std::optional<Recomputer> forward_;
};

Builder& GradContext::builder() const { return backward_.builder(); }
const VarType& GradContext::InputType(size_t i) const { return builder().Type(op_.inputs[i]); }
const VarType& GradContext::OutputType(size_t i) const { return builder().Type(op_.outputs[i]); }
Var GradContext::Input(size_t i) const { return backward_.Forward(op_.inputs[i]); }
Var GradContext::RowsOf(size_t i) const {
  const Program& program = builder().program();
  const Var var = op_.inputs[i];
  if (!program.InStep(var)) return Input(i);
  // An argument of the step is there already, so look for one among the rows that were paired.
  std::set<Var> seen;
  for (Vars pending = {var}; !pending.empty();) {
    const Var next = pending.back();
    pending.pop_back();
    const Op* producer = program.vars[next].producer;
    if (!program.Type(next).has_rows() || !seen.insert(next).second) continue;
    if (producer == nullptr) return backward_.Forward(next);
    if (producer->def->op_class == OpClass::kRowWise)
      pending.insert(pending.end(), producer->inputs.begin(), producer->inputs.end());
  }
  return Input(i);
}

Var GradContext::Output(size_t i) const { return backward_.Forward(op_.outputs[i]); }
Var GradContext::Grad(size_t i) const { return backward_.Gradient(op_.outputs[i]); }

void GradContext::Add(size_t i, const std::function<Var()>& make) const {
  if (backward_.IsActive(op_.inputs[i])) backward_.AddTerm(op_.inputs[i], make());
}

void GradContext::AddRows(size_t i, Var ids, Var rows) const {
  if (backward_.IsActive(op_.inputs[i])) backward_.TermsOf(op_.inputs[i]).AddRows({ids, rows});
}

void GradContext::AddSlice(size_t i, int64_t axis, int64_t start, Var term) const {
  if (backward_.IsActive(op_.inputs[i]))
    backward_.TermsOf(op_.inputs[i]).AddSlice(axis, start, term);
}

Vars Gradients(Builder& builder, Var y, const Vars& xs, const GradientOptions& options) {
  return Gradients(builder, {y}, {kNoVar}, xs, options);
}

Vars Gradients(Builder& builder, const Vars& ys, const Vars& given, const Vars& xs,
               const GradientOptions& options) {
  LODRT_REQUIRE(builder.is_root(), "gradients: take them outside any loop or conditional.");
  const Program& program = builder.program();
  Vars ends = xs;
  ends.insert(ends.end(), ys.begin(), ys.end());
  for (const Var var : ends) {
    const VarType& type = builder.Type(builder.Import(var));
    if (!type.is_tensor() || !IsFloat(type.dtype)) {
      Fail(ErrorKind::kType, "gradients: \"{}\" is {}, but only float tensors have gradients.",
           program.Name(var), type.ToString());
    }
  }
  ActiveSet active(xs.begin(), xs.end());
  SpreadActivity(program, program.ops, active);

  struct RestoreOrigin {
    Builder& builder;
    const Origin origin;
    ~RestoreOrigin() { builder.origin() = origin; }
  } restore{builder, builder.origin()};
  builder.origin().is_gradient = true;

  Backward backward(builder, active);
  for (size_t i = 0; i < ys.size(); ++i) {
    const Var seed = given[i] != kNoVar ? given[i] : FillLike(builder, ys[i], 1);
    backward.TermsOf(ys[i]).Add(seed);
  }
  backward.Sweep(program.ops);

  builder.origin() = {restore.origin.location, true};
  Vars gradients;
  for (const Var x : xs) {
    const Var gradient = backward.Gradient(x, options.allow_sparse);
    gradients.push_back(gradient == kNoVar && options.fill_zeros ? FillLike(builder, x, 0)
                                                                 : gradient);
  }
  return gradients;
}

}  // namespace lodrt
