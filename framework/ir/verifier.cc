#include "framework/ir/verifier.h"

#include <algorithm>
#include <map>
#include <set>

#include "framework/ir/op_registry.h"

namespace lodrt {
namespace {

std::set<Var> SetOf(const Vars& vars) { return {vars.begin(), vars.end()}; }

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program), defined_(program.vars.size()) {}

  void Run(const Vars& results) {
    for (const InputSpec& input : program_.inputs) Define(input.var, kRootBlock, nullptr);
    for (const StateSpec& state : program_.states) Define(state.var, kRootBlock, nullptr);
    CheckOps(program_.ops, kRootBlock);
    for (const Var var : results) Read(var, kRootBlock);
  }

 private:
  const VarInfo& Info(Var var) const {
    LODRT_REQUIRE(var >= 0 && var < std::ssize(defined_), "There is no variable {}.", var);
    return program_.vars[var];
  }

  void Define(Var var, int block, const Op* producer) {
    const VarInfo& info = Info(var);
    LODRT_REQUIRE(!defined_[var], "\"{}\" is assigned twice.", info.name);
    LODRT_REQUIRE(info.block == block && info.producer == producer,
                  "\"{}\" names the wrong block or producer.", info.name);
    defined_[var] = true;
  }

  void Read(Var var, int block) const {
    const VarInfo& info = Info(var);
    LODRT_REQUIRE(defined_[var], "\"{}\" is read before it is assigned.", info.name);
    LODRT_REQUIRE(program_.IsVisible(var, block), "\"{}\" is read outside its block.", info.name);
  }

  void RequireType(Var var, const VarType& type) const {
    LODRT_REQUIRE(Info(var).type == type, "\"{}\" is {}, but must be {}.", Info(var).name,
                  Info(var).type.ToString(), type.ToString());
  }

  // Only its variables say which block an operator holds. One with none reads as the outer one
  // does.
  int InnerBlock(const Vars& arguments, const Ops& ops, int outer) const {
    if (arguments.empty() && (ops.empty() || ops.front()->outputs.empty())) return outer;
    const VarInfo& first =
        Info(arguments.empty() ? ops.front()->outputs.front() : arguments.front());
    LODRT_REQUIRE(first.block > kRootBlock && program_.blocks[first.block].parent == outer,
                  "\"{}\" does not lie in the block that holds it.", first.name);
    return first.block;
  }

  void CheckOps(const Ops& ops, int block) {
    for (const auto& op : ops) {
      try {
        CheckOp(*op, block);
      } catch (const Error& error) {
        Fail(error.kind(), "In {}: {}", op->type(), error.what());
      }
    }
  }

  void CheckOp(const Op& op, int block) {
    LODRT_REQUIRE(op.stage == Stage::kStep || program_.blocks[block].is_step,
                  "it has a stage, but lies in no step.");
    for (const Var var : op.inputs) {
      Read(var, block);
      const VarInfo& info = Info(var);
      LODRT_REQUIRE(
          info.block != block || info.producer == nullptr || info.producer->stage <= op.stage,
          "\"{}\" is made at a later stage.", info.name);
    }
    if (op.loop || op.control || op.fused) {
      LODRT_REQUIRE(op.attrs.empty(), "it has attributes, but its schema has none.");
    } else {
      CheckInference(op);
    }
    if (op.loop) CheckLoop(op, block);
    if (op.control) CheckControl(op, block);
    if (const Graph* inner = op.fused ? op.fused->inner_graph() : nullptr) Verify(*inner);
    for (const Var var : op.outputs) Define(var, block, &op);
  }

  void CheckInference(const Op& op) const {
    Op copy;  // A rule may rewrite attributes.
    copy.def = op.def;
    copy.inputs = op.inputs;
    copy.attrs = op.attrs;
    const std::vector<VarType> types = InferContext::Infer(program_, copy);
    LODRT_REQUIRE(types.size() == op.outputs.size(), "it has {} outputs, but must have {}.",
                  op.outputs.size(), types.size());
    for (size_t i = 0; i < types.size(); ++i) RequireType(op.outputs[i], types[i]);
  }

  void CheckLoop(const Op& op, int outer) {
    const Loop& loop = *op.loop;
    LODRT_REQUIRE(
        SetOf(op.inputs) == SetOf(InputsOf(program_, loop)) && op.outputs == OutputsOf(loop),
        "its operands are not those of its step.");
    if (loop.schedule.replayed) CheckOp(*loop.schedule.replayed, outer);
    const int level = Info(loop.table).type.depth;
    Vars arguments;
    for (const auto& [from, inner] : loop.step_inputs) {
      const VarType& type = Info(from).type;
      RequireType(arguments.emplace_back(inner), type.WithDepth(type.depth - level - 1));
    }
    for (const auto& [from, inner] : loop.static_inputs) {
      const VarType& type = Info(from).type;
      RequireType(arguments.emplace_back(inner), type.WithDepth(type.depth - level));
    }
    for (const Loop::Memory& memory : loop.memories)
      RequireType(arguments.emplace_back(memory.inner), Info(memory.initial).type.WithDepth(0));

    const int block = InnerBlock(arguments, loop.ops, outer);
    for (const Var var : arguments) Define(var, block, nullptr);
    CheckOps(loop.ops, block);

    for (const Loop::Memory& memory : loop.memories) {
      Read(memory.update, block);
      RequireType(memory.update, Info(memory.inner).type);
      RequireType(memory.final, Info(memory.inner).type.WithDepth(level));
      const Op* producer = Info(memory.update).producer;
      LODRT_REQUIRE(producer == nullptr || producer->stage != Stage::kAfter,
                    "the next step needs \"{}\", which is made after the steps.",
                    Info(memory.update).name);
    }
    for (const auto& [to, inner] : loop.stacked) {
      Read(inner, block);
      RequireType(to, Info(inner).type.WithDepth(Info(inner).type.depth + level + 1));
    }
    for (const Loop::Sum& sum : loop.sums) Read(sum.inner, block);

    LODRT_REQUIRE(loop.gradient_of == nullptr || loops_.contains(loop.gradient_of),
                  "it is the gradient of a loop that does not come before it.");
    CheckSchedule(loop);
    loops_.insert(&loop);
  }

  void CheckSchedule(const Loop& loop) const {
    const LoopSchedule& schedule = loop.schedule;
    for (const size_t i : schedule.unread_finals)
      LODRT_REQUIRE(i < loop.memories.size(), "it has no memory {}.", i);
    if (schedule.tape_role != LoopSchedule::TapeRole::kReads) return;

    LODRT_REQUIRE(loop.gradient_of != nullptr, "it reads tapes, but is no gradient.");
    const LoopSchedule& writer = loop.gradient_of->schedule;
    std::map<size_t, size_t> input_of;
    for (const auto& [output, input] : SavedValues(loop)) input_of[output] = input;
    const auto is_read_as = [&](size_t output, size_t input) {
      return input_of.contains(output) && input_of.at(output) == input;
    };
    LODRT_REQUIRE(writer.tape_layout == schedule.tape_layout &&
                      std::ranges::equal(writer.tapes, schedule.tapes, is_read_as),
                  "it does not read the tapes that its forward loop writes.");
  }

  void CheckControl(const Op& op, int outer) {
    const Control& control = *op.control;
    LODRT_REQUIRE(SetOf(op.inputs) == SetOf(InputsOf(control)),
                  "its inputs are not those of its blocks.");
    Vars models = op.outputs;
    if (control.is_while()) {
      RequireTypes(control.initial, models);
      RequireTypes(control.blocks.front().arguments, models);
      models.push_back(control.predicate);
    }
    for (const Control::Block& body : control.blocks) {
      const int block = InnerBlock(body.arguments, body.ops, outer);
      for (const Var var : body.arguments) Define(var, block, nullptr);
      CheckOps(body.ops, block);
      for (const Var var : body.results) Read(var, block);
      RequireTypes(body.results, models);
    }
  }

  void RequireTypes(const Vars& vars, const Vars& models) const {
    LODRT_REQUIRE(vars.size() == models.size(), "a block has {} values, where {} are needed.",
                  vars.size(), models.size());
    for (size_t i = 0; i < vars.size(); ++i) RequireType(vars[i], Info(models[i]).type);
  }

  const Program& program_;
  std::vector<bool> defined_;
  std::set<const Loop*> loops_;
};

}  // namespace

void Verify(const Graph& graph) { Verifier(graph.program).Run(graph.results); }

}  // namespace lodrt
