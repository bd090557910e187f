// Vector code runs along the last axis of a row. If a loop's matrices have short lines, as a state
// of 512 channels by 16 does, the loop keeps them transposed: 16 lines of 512. They are turned as
// they enter and leave it, and what a loop saves for its gradient stays turned.

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "engine/passes/large_values.h"
#include "engine/passes/passes.h"
#include "engine/row_program/row_program.h"
#include "framework/ir/rewriter.h"

namespace lodrt {
namespace {

// The share of its time that a line spends on elements, rather than on empty lanes and on starting.
double Efficiency(int64_t width) {
  constexpr int64_t kStartCost = 24;
  return static_cast<double>(width) / static_cast<double>(RoundUp(width, kWideRow) + kStartCost);
}

// The last two sizes of the values that `loop` should transpose, or nothing.
Shape SizesToSwap(const Program& program, const Loop& loop) {
  if (std::ranges::any_of(loop.ops, [](const auto& op) { return !op->Blocks().empty(); }))
    return {};
  // A gradient follows its loop, so that it reads the saved values as they are.
  const Shape shape = LargeValues(program, loop.gradient_of ? *loop.gradient_of : loop).shape();
  if (shape.empty()) return {};
  const Shape sizes(shape.end() - 2, shape.end());
  return Efficiency(sizes[0]) > 1.25 * Efficiency(sizes[1]) && sizes[1] > 1 ? sizes : Shape{};
}

Shape WithLastTwoSwapped(Shape list) {
  std::swap(list.back(), list[list.size() - 2]);
  return list;
}

// A row of fewer than two axes counts as one line.
Var SwapLastAxes(Builder& builder, Var var) {
  Shape shape = builder.Type(var).shape;
  if (NumElements(shape) == 1) return var;
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  if (shape.back() == 1 || shape[shape.size() - 2] == 1)
    return builder.Emit("reshape", {var}, {{"shape", WithLastTwoSwapped(shape)}});
  Shape axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  axes = WithLastTwoSwapped(axes);
  const Op* producer = builder.program().vars[var].producer;
  if (producer != nullptr && producer->Is("transpose") && producer->Ints("axes") == axes)
    return producer->inputs[0];
  return builder.Emit("transpose", {var}, {{"axes", axes}});
}

class AxisOrderer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void Copy(const Ops& ops, Builder& builder) override {
    if (!builder.is_root()) return Rewriter::Copy(ops, builder);
    for (const auto& op : ops) {
      sizes_ = op->loop && usage().IsLive(*op) ? SizesToSwap(old(), *op->loop) : Shape{};
      sizes_.empty() ? CopyOp(*op, builder) : CopySwapped(*op, builder);
    }
  }

  void CopySwapped(const Op& op, Builder& builder) {
    const Loop& loop = *op.loop;
    builder.origin() = op.origin;
    const auto enter = [&](Var outer, Var inner) {
      if (usage().IsLive(inner) && IsSwapped(inner) && outside_.emplace(outer, Map(outer)).second)
        Bind(outer, SwapLastAxes(builder, Map(outer)));
    };
    for (const auto& [outer, inner] : loop.step_inputs) enter(outer, inner);
    for (const auto& [outer, inner] : loop.static_inputs) enter(outer, inner);
    for (const Loop::Memory& memory : loop.memories) enter(memory.initial, memory.inner);

    CopyOp(op, builder);

    for (const auto& [outer, mapped] : std::exchange(outside_, {})) Bind(outer, mapped);
    const auto leave = [&](Var outer, Var inner) {
      if (usage().IsLive(outer) && IsSwapped(inner)) Bind(outer, SwapLastAxes(builder, Map(outer)));
    };
    for (const auto& [outer, inner] : loop.stacked) leave(outer, inner);
    for (const Loop::Sum& sum : loop.sums) leave(sum.outer, sum.inner);
    for (const Loop::Memory& memory : loop.memories) leave(memory.final, memory.inner);
  }

  // Whether the new step holds the old variable transposed.
  bool IsSwapped(Var var) const {
    const VarType& type = old().Type(var);
    if (!type.has_rows()) {
      const Op* sum = ProducedBy(var, "sum_rows");
      return sum != nullptr && old().InStep(var) && IsSwapped(sum->inputs[0]);
    }
    return type.is_tensor() && type.shape.size() >= 2 &&
           std::equal(sizes_.begin(), sizes_.end(), type.shape.end() - 2);
  }

  // The new variable, in whichever order it has.
  Var Held(Var var) const { return outside_.contains(var) ? outside_.at(var) : Map(var); }

  Var Get(Var var, bool swapped, Builder& builder) const {
    return IsSwapped(var) == swapped ? Held(var) : SwapLastAxes(builder, Held(var));
  }

  bool Visit(const Op& op, Builder& builder) override {
    if (sizes_.empty()) return false;
    if (op.Is("matmul")) return VisitMatmul(op, builder);
    const bool reduces = op.Is("reduce_sum") || op.Is("reduce_max");
    const bool swapped = reduces || op.Is("sum_rows")
                             ? IsSwapped(op.inputs[0])
                             : IsElementwise(op) && IsSwapped(op.outputs[0]);
    Attrs attrs = op.attrs;
    if (swapped && op.Is("broadcast_to")) attrs["shape"] = WithLastTwoSwapped(op.Ints("shape"));
    if (swapped && reduces) {
      const int64_t last = std::ssize(old().Type(op.inputs[0]).shape) - 1;
      if (op.Int("axis") >= last - 1) attrs["axis"] = 2 * last - 1 - op.Int("axis");
    }
    Vars inputs;
    for (const Var var : op.inputs) {
      const bool only_gives_rows = op.Is("broadcast_rows") && !inputs.empty();
      inputs.push_back(only_gives_rows ? Held(var) : Get(var, swapped, builder));
    }
    const Vars outputs = builder.EmitAll(op.type(), inputs, attrs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool fits = IsSwapped(op.outputs[i]) == swapped;
      Bind(op.outputs[i], fits ? outputs[i] : SwapLastAxes(builder, outputs[i]));
    }
    return true;
  }

  // It reads either order, and the transpose of a * b is that of b times that of a.
  bool VisitMatmul(const Op& op, Builder& builder) {
    const bool swapped = IsSwapped(op.outputs[0]);
    const auto transposes = [&](size_t i) -> int64_t {
      const bool did = op.Int(i == 0 ? "transpose_a" : "transpose_b") != 0;
      return (did != IsSwapped(op.inputs[i])) != swapped ? 1 : 0;
    };
    const size_t first = swapped ? 1 : 0;
    Bind(op.outputs[0], builder.Emit("matmul", {Held(op.inputs[first]), Held(op.inputs[1 - first])},
                                     {{"transpose_a", transposes(first)},
                                      {"transpose_b", transposes(1 - first)}}));
    return true;
  }

  Shape sizes_;                 // Of the loop that is being copied, if it swaps any.
  std::map<Var, Var> outside_;  // What its inputs map to outside it.
};

}  // namespace

void OrderAxes(Graph& graph) { graph = AxisOrderer(graph).Run(); }

}  // namespace lodrt
