#include "framework/debug/program_dot.h"

#include <fmt/format.h>

#include <array>
#include <initializer_list>

#include "framework/ir/op_names.h"
#include "framework/text.h"

namespace lodrt {
namespace {

// A DOT string of these lines, in which a user's names stay text.
std::string Label(std::initializer_list<std::string> lines) {
  std::string label;
  for (const std::string& line : lines) {
    if (!label.empty() && !line.empty()) label += "\\n";
    for (const char c : Printable(line)) {
      if (c == '"' || c == '\\') label += '\\';
      label += c;
      if (c == '&') label += "amp;";  // Graphviz reads entities in any label.
    }
  }
  return '"' + label + '"';
}

// A node is named after the first variable that it makes.
class Painter {
 public:
  explicit Painter(const Program& program) : program_(program) {}

  std::string Paint() {
    for (const InputSpec& input : program_.inputs) Port(input.var, "input", "lightblue");
    for (const StateSpec& state : program_.states) Port(state.var, "state", "lightyellow");
    PaintOps(program_.ops);
    // Edges come last, as an edge within a frame would draw both of its ends into it.
    return "digraph program {\nnode [shape=box, fontname=\"sans-serif\", fontsize=11]\n" + nodes_ +
           edges_ + "}\n";
  }

 private:
  Var NodeOf(Var var) const {
    const Op* op = program_.vars[var].producer;
    return op == nullptr || op->loop || op->control ? var : op->outputs[0];
  }

  void Edge(Var from, Var to, const char* style = "") {
    edges_ += fmt::format("v{} -> v{}{}\n", NodeOf(from), NodeOf(to), style);
  }

  // A variable that enters or leaves the program or a block.
  void Port(Var var, const char* role, const char* color = "white") {
    nodes_ += fmt::format(
        "v{} [label={}, style=\"rounded,filled\", fillcolor={}]\n", var,
        Label({fmt::format("{} {}", role, program_.Name(var)), program_.Type(var).ToString()}),
        color);
  }

  void Port(Var from, Var var, const char* role) {
    Port(var, role);
    Edge(from, var);
  }

  void Open(const std::string& title, const Op& op) {
    nodes_ += fmt::format("subgraph cluster_{} {{\nlabel={}\n", frames_++,
                          Label({title, SourceLines(op)}));
  }

  void PaintOps(const Ops& ops) {
    for (const auto& op : ops) {
      if (op->loop) {
        PaintLoop(*op);
      } else if (op->control) {
        PaintControl(*op);
      } else if (!op->outputs.empty()) {
        PaintOp(*op);
      }
    }
  }

  void PaintOp(const Op& op) {
    constexpr std::array kStages = {"before the steps", "", "after the steps"};
    std::vector<std::string> names;
    for (const Var var : op.outputs) names.push_back(program_.Name(var));
    nodes_ += fmt::format("v{} [label={}{}]\n", op.outputs[0],
                          Label({fmt::format("{} = {}", fmt::join(names, ", "), TypeWithParts(op)),
                                 program_.Type(op.outputs[0]).ToString(), SourceLines(op),
                                 kStages[static_cast<size_t>(op.stage)]}),
                          op.origin.is_gradient ? ", style=filled, fillcolor=mistyrose" : "");
    for (const Var var : op.inputs) Edge(var, op.outputs[0]);
  }

  void PaintLoop(const Op& op) {
    const Loop& loop = *op.loop;
    if (loop.schedule.replayed) PaintLoop(*loop.schedule.replayed);
    Open(loop.reverse ? "reverse loop" : "loop", op);
    for (const auto& input : loop.step_inputs) Port(input.outer, input.inner, "step");
    for (const auto& input : loop.static_inputs) Port(input.outer, input.inner, "static");
    if (!loop.step_inputs.empty()) Edge(loop.table, loop.step_inputs[0].inner, kChooses);
    for (const auto& memory : loop.memories) {
      Port(memory.initial, memory.inner, "memory");
      Edge(memory.update, memory.inner, kGoesBack);
    }
    PaintOps(loop.ops);
    nodes_ += "}\n";
    for (const auto& memory : loop.memories) Port(memory.update, memory.final, "final");
    for (const auto& output : loop.stacked) Port(output.inner, output.outer, "stacked");
    for (const auto& sum : loop.sums) Port(sum.inner, sum.outer, "summed");
  }

  void PaintControl(const Op& op) {
    const Control& control = *op.control;
    for (const Control::Block& block : control.blocks) {
      const char* side = &block == control.blocks.data() ? "if true" : "if false";
      Open(control.is_while() ? "while" : side, op);
      for (size_t i = 0; i < block.arguments.size(); ++i) {
        Port(control.initial[i], block.arguments[i], "carried");
        Edge(block.results[i], block.arguments[i], kGoesBack);
      }
      PaintOps(block.ops);
      nodes_ += "}\n";
      for (size_t i = 0; i < op.outputs.size(); ++i) Edge(block.results[i], op.outputs[i]);
    }
    for (const Var var : op.outputs) {
      Port(var, "result");
      Edge(control.predicate, var, kChooses);
      if (control.is_while()) Edge(control.blocks[0].results.back(), var, kChooses);
    }
  }

  static constexpr const char* kChooses = " [style=dotted]";
  static constexpr const char* kGoesBack = " [style=dashed, constraint=false]";

  const Program& program_;
  std::string nodes_;
  std::string edges_;
  int frames_ = 0;
};

}  // namespace

std::string ToDot(const Program& program) { return Painter(program).Paint(); }

}  // namespace lodrt
