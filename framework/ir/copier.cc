#include "framework/ir/copier.h"

#include <algorithm>

#include "framework/ir/control_builder.h"
#include "framework/ir/loop_builder.h"

namespace lodrt {

bool Copier::Keeps(Var /*var*/) const { return true; }

bool Copier::Visit(const Op& /*op*/, Builder& /*builder*/) { return false; }

Vars Copier::Map(Vars vars) const {
  for (Var& var : vars) var = Map(var);
  return vars;
}

void Copier::Bind(const Vars& old_vars, const Vars& new_vars) {
  for (size_t i = 0; i < old_vars.size(); ++i) Bind(old_vars[i], new_vars[i]);
}

void Copier::Copy(const Ops& ops, Builder& builder) {
  for (const auto& op : ops) CopyOp(*op, builder);
}

void Copier::CopyOp(const Op& op, Builder& builder) {
  if (std::ranges::none_of(op.outputs, [&](Var var) { return Keeps(var); }) ||
      Map(op.outputs.front()) != kNoVar)
    return;
  builder.origin() = op.origin;
  if (op.loop) {
    CopyLoop(*op.loop, builder);
  } else if (op.control) {
    CopyControl(op, builder);
  } else if (!Visit(op, builder)) {
    Bind(op.outputs, builder.EmitAll(op.type(), Map(op.inputs), op.attrs));
  }
}

void Copier::CopyLoop(const Loop& loop, Builder& builder) {
  const Origin origin = builder.origin();
  LoopBuilder step(builder, 0, loop.reverse);
  step.UseTable(Map(loop.table));
  if (const auto forward = mapped_loops_.find(loop.gradient_of); forward != mapped_loops_.end())
    step.SetGradientOf(*forward->second);
  for (const auto& input : loop.step_inputs) {
    if (Keeps(input.inner)) Bind(input.inner, step.StepInput(Map(input.outer)));
  }
  for (const auto& input : loop.static_inputs) {
    if (Keeps(input.inner)) Bind(input.inner, step.StaticInput(Map(input.outer)));
  }
  for (const auto& memory : loop.memories) {
    if (Keeps(memory.inner)) Bind(memory.inner, step.Memory(InitialOf(memory)));
  }

  Copy(loop.ops, step);

  builder.origin() = origin;
  for (const auto& memory : loop.memories) {
    if (!Keeps(memory.inner)) continue;
    step.UpdateMemory(Map(memory.inner), Map(memory.update));
    Bind(memory.final, step.Final(Map(memory.inner)));
  }
  for (const auto& output : loop.stacked) {
    if (Keeps(output.outer)) Bind(output.outer, step.Stack(Map(output.inner)));
  }
  for (const auto& sum : loop.sums) {
    if (!Keeps(sum.outer)) continue;
    Bind(sum.outer, step.Sum(Map(sum.inner), sum.like == kNoVar ? kNoVar : Map(sum.like)));
  }
  mapped_loops_[&loop] = &step.Finish();
}

void Copier::CopyControl(const Op& op, Builder& builder) {
  const Control& control = *op.control;
  // Of a list with one variable for each output, those of the outputs that stay.
  const auto kept = [&](const Vars& vars) {
    Vars some;
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (Keeps(control.is_while() ? control.blocks[0].arguments[i] : op.outputs[i]))
        some.push_back(vars[i]);
    }
    return some;
  };
  const Var predicate = Map(control.predicate);
  ControlBuilder copy =
      control.is_while()
          ? ControlBuilder(builder, predicate, Map(kept(control.initial)), control.max_iterations)
          : ControlBuilder(builder, predicate);
  for (const Control::Block& block : control.blocks) {
    if (control.is_while()) Bind(kept(block.arguments), copy.arguments());
    Copy(block.ops, copy.block());
    Vars results = kept(block.results);
    if (control.is_while()) results.push_back(block.results.back());
    copy.Yield(Map(results));
  }
  Bind(kept(op.outputs), copy.Finish());
}

}  // namespace lodrt
