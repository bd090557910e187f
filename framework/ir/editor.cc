#include "framework/ir/editor.h"

#include <algorithm>
#include <map>
#include <set>

#include "framework/ir/limits.h"
#include "framework/ir/op_registry.h"
#include "platform/error.h"

namespace lodrt {
namespace {

// The block of a loop's outputs until it is finished. No operator lies in it, so none can read
// them.
constexpr int kUnfinished = -1;

void CheckInitializer(const StateSpec& spec) {
  const Initializer& start = spec.initializer;
  if (start.kind == Initializer::Kind::kValues) {
    const int64_t bytes = LoDTensor::BytesFor(spec.type.dtype, spec.type.shape, kRowless);
    LODRT_REQUIRE(start.values && std::ssize(*start.values) == bytes,
                  "The initial values of \"{}\" do not fill its shape {}.", spec.name,
                  FormatShape(spec.type.shape));
  } else {
    const bool drawn = start.kind != Initializer::Kind::kConstant;
    LODRT_REQUIRE(drawn ? IsFloat(spec.type.dtype) : CanHold(spec.type.dtype, start.first),
                  "\"{}\" is {}, which cannot hold the values of its initializer.", spec.name,
                  DTypeName(spec.type.dtype));
  }
}

void CheckFusion(const Editor::Fusion& fusion) {
  const std::string& type = fusion.def->type;
  std::set<Var> known(fusion.inputs.begin(), fusion.inputs.end());
  std::set<Var> made;
  for (const Op* op : fusion.members) {
    LODRT_REQUIRE(op->Blocks().empty() && op->stage == fusion.members.front()->stage,
                  "{}: it cannot hold {}, which has blocks or another stage.", type, op->type());
    LODRT_REQUIRE(std::ranges::all_of(op->inputs, [&](Var var) { return known.contains(var); }),
                  "{}: it lacks an input of {}.", type, op->type());
    known.insert(op->outputs.begin(), op->outputs.end());
    made.insert(op->outputs.begin(), op->outputs.end());
  }
  LODRT_REQUIRE(
      !fusion.outputs.empty() &&
          std::ranges::all_of(fusion.outputs, [&](Var var) { return made.contains(var); }),
      "{}: its outputs must be some of its members' own.", type);
}

}  // namespace

void Editor::RequireRoom(size_t vars) const {
  CheckLimit(vars_.size() + vars, kMaxVariables, "The program", "variables");
}

void Editor::RequireVisible(const Vars& vars, int block, std::string_view reader) const {
  for (const Var var : vars) {
    LODRT_REQUIRE(program_.IsVisible(var, block), "{}: its block cannot read the variable {}.",
                  reader, var);
  }
}

Var Editor::NewVar(std::string_view stem, VarType type, int block, Op* producer) {
  RequireRoom(1);
  const auto var = static_cast<Var>(vars_.size());
  vars_.push_back({fmt::format("{}#{}", stem, var), std::move(type), block, producer});
  return var;
}

Var Editor::Declare(const std::string& name, const VarType& type) {
  LODRT_REQUIRE(!name.empty(), "An input or a parameter needs a name.");
  CheckLimit(name.size(), kMaxNameBytes, "A name", "bytes");
  LODRT_REQUIRE(
      !program_.declared.contains(name),
      "The program already has an input or a parameter named \"{}\". Choose another name.", name);
  LODRT_REQUIRE(type.is_tensor(), "\"{}\" must be a tensor.", name);
  CheckShape(type.shape);
  const Var var = NewVar(name, type, kRootBlock);
  vars_[var].name = name;
  program_.declared.emplace(name, var);
  return var;
}

Var Editor::AddInput(InputSpec spec) {
  CheckLimit(program_.inputs.size() + 1, kMaxListed, "The program", "inputs");
  LODRT_REQUIRE(spec.type.depth >= 0 && spec.type.depth <= kMaxLoDDepth,
                "The input \"{}\" has lod_level {}, but it must be from 0 to {}.", spec.name,
                spec.type.depth, kMaxLoDDepth);
  if (spec.symbols && !IsInteger(spec.type.dtype)) {
    Fail(ErrorKind::kType, "The input \"{}\" has symbols, so it holds ids. Declare it as int64.",
         spec.name);
  }
  LODRT_REQUIRE(!spec.unknown || (spec.symbols && spec.symbols->Find(*spec.unknown)),
                "The input \"{}\" names \"{}\" for unknown symbols, but that is not one of its "
                "symbols. Add it to them.",
                spec.name, *spec.unknown);
  if (spec.source.empty()) spec.source = spec.name;
  spec.var = Declare(spec.name, spec.type);
  vars_[spec.var].symbols = spec.symbols;
  return program_.inputs.emplace_back(std::move(spec)).var;
}

Var Editor::AddState(StateSpec spec) {
  LODRT_REQUIRE(!spec.type.has_rows(), "The state \"{}\" must be rowless.", spec.name);
  const bool random = spec.role == StateSpec::Role::kRandom;
  LODRT_REQUIRE(random == (spec.name == kRandomStateName) &&
                    (!random || spec.type == VarType{DType::kInt64, {2}}),
                "The name \"{}\" is kept for the random state, which has no other.",
                kRandomStateName);
  CheckShape(spec.type.shape);
  CheckInitializer(spec);
  spec.var = Declare(spec.name, spec.type);
  return program_.states.emplace_back(std::move(spec)).var;
}

void Editor::SetSymbols(Var var, VocabularyPtr symbols) {
  const VarType& type = program_.Type(var);
  if ((!type.is_tensor() && type.kind != VarKind::kArray) || !IsInteger(type.dtype)) {
    Fail(ErrorKind::kType, "\"{}\" is {}, but only ids can have symbols.", program_.Name(var),
         type.ToString());
  }
  vars_[var].symbols = std::move(symbols);
}

Editor::Draft Editor::Check(int block, const OpDef& def, Vars inputs, Attrs attrs,
                            Origin origin) const {
  CheckLimit(inputs.size(), kMaxListed, def.type, "inputs");
  RequireVisible(inputs, block, def.type);
  auto op = std::make_unique<Op>();
  op->def = &def;
  op->inputs = std::move(inputs);
  op->attrs = std::move(attrs);
  op->origin = std::move(origin);
  std::vector<VarType> outputs = InferContext::Infer(program_, *op);
  return {std::move(op), std::move(outputs), block};
}

Vars Editor::Insert(Draft draft, Ops& ops, size_t position) {
  Op& op = *draft.op;
  for (size_t i = position; i < ops.size(); ++i) {
    for (const Var var : op.inputs) {
      LODRT_REQUIRE(vars_[var].producer != ops[i].get(),
                    "{}: it would run before its input \"{}\".", op.type(), program_.Name(var));
    }
  }
  RequireRoom(draft.outputs.size());  // Before the first is made, as none may outlive its operator.
  for (VarType& type : draft.outputs)
    op.outputs.push_back(NewVar(op.type(), std::move(type), draft.block, &op));
  ops.insert(ops.begin() + static_cast<ptrdiff_t>(position), std::move(draft.op));
  return op.outputs;
}

int Editor::AddBlock(int parent, bool is_step) {
  CheckLimit(program_.blocks.size(), kMaxListed, "The program", "blocks of loops and branches");
  program_.blocks.push_back({parent, is_step});
  return static_cast<int>(program_.blocks.size()) - 1;
}

Var Editor::AddArgument(std::string_view stem, VarType type, int block) {
  LODRT_REQUIRE(block != kRootBlock, "Only the block of an operator has arguments.");
  return NewVar(stem, std::move(type), block);
}

Vars Editor::AppendControl(Ops& ops, int block, std::unique_ptr<Control> control, Origin origin) {
  Draft draft{std::make_unique<Op>(), {}, block};
  Op& op = *draft.op;
  op.def = &FindOp(control->is_while() ? "while" : "cond");
  op.origin = std::move(origin);
  op.inputs = InputsOf(*control);
  RequireVisible(op.inputs, block, op.type());
  const Control::Block& first = control->blocks.front();
  for (const Var var : control->is_while() ? first.arguments : first.results)
    draft.outputs.push_back(program_.Type(var));
  op.control = std::move(control);
  return Insert(std::move(draft), ops, ops.size());
}

Var Editor::ReserveOutput(std::string_view stem, VarType type) {
  return NewVar(stem, std::move(type), kUnfinished);
}

void Editor::ListLoopOperands(Op& op) const {
  op.inputs = InputsOf(program_, *op.loop);
  op.outputs = OutputsOf(*op.loop);
}

void Editor::AppendLoop(Ops& ops, int block, std::unique_ptr<Loop> loop, Origin origin) {
  auto op = std::make_unique<Op>();
  op->def = &FindOp("dynamic_rnn");
  op->origin = std::move(origin);
  op->loop = std::move(loop);
  ListLoopOperands(*op);
  RequireVisible(op->inputs, block, op->type());
  // A memory may be made before the loop knows its level.
  for (const Loop::Memory& memory : op->loop->memories)
    vars_[memory.final].type.depth = program_.Type(op->loop->table).depth;
  for (const Var output : op->outputs) {
    vars_[output].block = block;
    vars_[output].producer = op.get();
  }
  ops.push_back(std::move(op));
}

VarType Editor::StackedType(const Loop& loop, Var inner) const {
  const VarType& type = program_.Type(inner);
  const int depth = type.depth + program_.Type(loop.table).depth + 1;
  LODRT_REQUIRE(depth <= kMaxLoDDepth,
                "dynamic_rnn: stacking \"{}\" gives {} LoD levels, and the limit is {}.",
                program_.Name(inner), depth, kMaxLoDDepth);
  return type.WithDepth(depth);
}

Var Editor::AddStacked(Op& op, Var inner) {
  Loop& loop = *op.loop;
  const auto found = std::ranges::find(loop.stacked, inner, &Loop::Binding::inner);
  if (found != loop.stacked.end()) return found->outer;
  const VarType& type = program_.Type(inner);
  LODRT_REQUIRE(type.is_tensor() && type.has_rows() && program_.InStep(inner) &&
                    program_.blocks[vars_[inner].block].parent == BlockOf(op),
                "dynamic_rnn: \"{}\" cannot be stacked, as it is not rows of the step.",
                program_.Name(inner));
  const Var outer = NewVar("saved", StackedType(loop, inner), BlockOf(op), &op);
  loop.stacked.push_back({outer, inner});
  ListLoopOperands(op);
  return outer;
}

Var Editor::AddControlOutput(Op& op, const Vars& results) {
  Control& control = *op.control;
  const Var output = NewVar(op.type(), program_.Type(results.front()), BlockOf(op), &op);
  for (size_t i = 0; i < results.size(); ++i) {
    // The last result of a `while` stays its predicate.
    Vars& list = control.blocks[i].results;
    list.insert(list.begin() + std::ssize(op.outputs), results[i]);
  }
  op.inputs = InputsOf(control);
  return op.outputs.emplace_back(output);
}

Var Editor::AddCondOutput(Op& op, Var if_true, Var if_false) {
  LODRT_REQUIRE(op.Is("cond") && program_.Type(if_true) == program_.Type(if_false),
                "{}: a new output needs two results of one type.", op.type());
  return AddControlOutput(op, {if_true, if_false});
}

Var Editor::AddWhileOutput(Op& op, Var initial, Var argument, Var next) {
  const VarType& type = program_.Type(argument);
  LODRT_REQUIRE(op.Is("while") && program_.Type(initial) == type && program_.Type(next) == type,
                "{}: a carried value must keep its type.", op.type());
  RequireVisible({initial}, BlockOf(op), op.type());
  RequireVisible({next}, vars_[argument].block, op.type());
  RequireRoom(1);
  op.control->initial.push_back(initial);
  op.control->blocks.front().arguments.push_back(argument);
  return AddControlOutput(op, {next});
}

void Editor::Reorder(Ops& ops, const std::vector<const Op*>& order) {
  std::map<const Op*, size_t> waiting;  // To its old position.
  for (size_t i = 0; i < ops.size(); ++i) waiting[ops[i].get()] = i;
  std::vector<size_t> positions;
  for (const Op* op : order) {
    const auto found = waiting.find(op);
    LODRT_REQUIRE(found != waiting.end(), "The new order has {} once too often.", op->type());
    for (const Var var : op->inputs) {
      LODRT_REQUIRE(!waiting.contains(vars_[var].producer),
                    "{}: it would run before its input \"{}\".", op->type(), program_.Name(var));
    }
    positions.push_back(found->second);
    waiting.erase(found);
  }
  LODRT_REQUIRE(waiting.empty(), "The new order leaves out {} operators.", waiting.size());

  Ops reordered;
  for (const size_t position : positions) reordered.push_back(std::move(ops[position]));
  ops = std::move(reordered);
}

void Editor::Fuse(Ops& ops, std::vector<Fusion> fusions) {
  std::set<Var> hidden;
  std::set<const Op*> members;
  auto next = ops.begin();
  for (const Fusion& fusion : fusions) {
    CheckFusion(fusion);
    next = std::ranges::find(next, ops.end(), fusion.members.front(), &Ops::value_type::get);
    for (const Op* op : fusion.members) {
      LODRT_REQUIRE(next != ops.end() && (next++)->get() == op,
                    "{}: its members are not neighbours.", fusion.def->type);
      members.insert(op);
      hidden.insert(op->outputs.begin(), op->outputs.end());
    }
    for (const Var var : fusion.outputs) hidden.erase(var);
  }
  const auto require_kept = [&](const Vars& inputs) {
    for (const Var var : inputs)
      LODRT_REQUIRE(!hidden.contains(var), "A fusion hides \"{}\", which is still read.",
                    program_.Name(var));
  };
  for (const Fusion& fusion : fusions) require_kept(fusion.inputs);
  for (const auto& op : ops) {
    if (!members.contains(op.get())) require_kept(op->inputs);
  }

  Ops fused;
  auto fusion = fusions.begin();
  for (auto& op : ops) {
    if (!members.contains(op.get())) {
      fused.push_back(std::move(op));
    } else if (fusion != fusions.end() && op.get() == fusion->members.front()) {
      Op& joined = *fused.emplace_back(std::make_unique<Op>());
      joined.def = fusion->def;
      joined.inputs = std::move(fusion->inputs);
      joined.outputs = std::move(fusion->outputs);
      joined.origin = {op->origin.location, op->origin.is_gradient, op->type()};
      joined.stage = op->stage;
      joined.fused = std::move(fusion->body);
      for (const Op* member : fusion->members) {
        std::ranges::move(PartsOf(*member), std::back_inserter(joined.fused->parts));
        for (const Var var : member->outputs) vars_[var].producer = &joined;
      }
      ++fusion;
    }
  }
  ops = std::move(fused);
}

void Editor::Schedule(Loop& loop, const std::vector<Stage>& stages,
                      std::vector<size_t> unread_finals) {
  LODRT_REQUIRE(stages.size() == loop.ops.size(), "dynamic_rnn: each operator needs one stage.");
  std::map<const Op*, Stage> stage_of;
  std::vector<const Op*> order;
  for (size_t i = 0; i < stages.size(); ++i)
    stage_of[order.emplace_back(loop.ops[i].get())] = stages[i];
  std::ranges::stable_sort(order, {}, [&](const Op* op) { return stage_of.at(op); });
  Reorder(loop.ops, order);  // It refuses a value that is read at an earlier stage than its own.
  for (const auto& op : loop.ops) op->stage = stage_of.at(op.get());
  loop.schedule.unread_finals = std::move(unread_finals);
}

void Editor::AddTapes(Op& forward, Op& gradient, const std::vector<SavedValue>& saved) {
  using TapeRole = LoopSchedule::TapeRole;
  LoopSchedule& writer = forward.loop->schedule;
  LoopSchedule& reader = gradient.loop->schedule;
  LODRT_REQUIRE(gradient.loop->gradient_of == forward.loop.get() &&
                    writer.tape_role == TapeRole::kNone && reader.tape_role == TapeRole::kNone,
                "dynamic_rnn: a tape needs a loop and its gradient, and neither may have one yet.");
  // Like the rank table that it goes with, it belongs to the sequences of one level.
  const VarType type{.depth = program_.Type(forward.loop->table).depth,
                     .kind = VarKind::kTapeLayout};
  writer.tape_layout = reader.tape_layout = NewVar("tape_layout", type, BlockOf(forward), &forward);
  writer.tape_role = TapeRole::kWrites;
  reader.tape_role = TapeRole::kReads;
  for (const auto& [output, input] : saved) {
    writer.tapes.push_back(output);
    reader.tapes.push_back(input);
  }
  ListLoopOperands(forward);
  ListLoopOperands(gradient);
}

void Editor::AddReplay(Ops& ops, const Op& forward, Op& gradient) {
  LoopSchedule& schedule = gradient.loop->schedule;
  const std::vector<SavedValue> saved = SavedValues(*gradient.loop);
  const auto place = std::ranges::find(ops, &forward, &Ops::value_type::get);
  LODRT_REQUIRE(place != ops.end() && gradient.loop->gradient_of == forward.loop.get() &&
                    schedule.tape_role == LoopSchedule::TapeRole::kNone &&
                    saved.size() == forward.loop->stacked.size() && forward.loop->sums.empty(),
                "dynamic_rnn: a gradient can replay only its own loop, and must read all of it.");
  schedule.tape_role = LoopSchedule::TapeRole::kReplays;
  for (const SavedValue& value : saved) schedule.tapes.push_back(value.input);
  schedule.replayed = std::move(*place);
  ops.erase(place);
  ListLoopOperands(gradient);
}

}  // namespace lodrt
