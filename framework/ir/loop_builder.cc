#include "framework/ir/loop_builder.h"

#include <algorithm>

#include "framework/ir/limits.h"
#include "framework/tensor/rank_table.h"
#include "platform/error.h"

namespace lodrt {
namespace {

void RequireTensor(const Program& program, Var var, std::string_view role) {
  if (program.Type(var).is_tensor()) return;
  Fail(ErrorKind::kType, "dynamic_rnn: the {} \"{}\" is {}, but must be a tensor.", role,
       program.Name(var), program.Type(var).ToString());
}

template <typename Item>
void Add(std::vector<Item>& list, Item item, std::string_view things) {
  CheckLimit(list.size() + 1, kMaxListed, "dynamic_rnn: it", things);
  list.push_back(item);
}

}  // namespace

LoopBuilder::LoopBuilder(Builder& parent, int64_t level, bool reverse)
    : Builder(parent, pending->ops, BlockKind::kStep), level_(level), loop_origin_(origin()) {
  pending->reverse = reverse;
}

Loop& LoopBuilder::loop() const {
  LODRT_REQUIRE(pending, "dynamic_rnn: its block has ended. Make a new DynamicRNN.");
  return *pending;
}

int LoopBuilder::Level() const {
  LODRT_REQUIRE(level_ >= 0 && level_ < kMaxLoDDepth,
                "dynamic_rnn: level is {}, and no step input has said which level that is. Call "
                "step_input first.",
                level_);
  return static_cast<int>(level_);
}

// `var` as the enclosing block reads it. A static input stands for its outer variable.
Var LoopBuilder::Outside(Var var) const {
  return parent_->Import(OuterOfStatic(var) != kNoVar ? OuterOfStatic(var) : var);
}

void LoopBuilder::UseTable(Var table) {
  table = parent_->Import(table);
  LODRT_REQUIRE(Type(table).kind == VarKind::kRankTable && loop().table == kNoVar,
                "dynamic_rnn: \"{}\" is not its one rank table.", program().Name(table));
  loop().table = table;
  level_ = Type(table).depth;
}

void LoopBuilder::SetGradientOf(const Loop& forward) {
  LODRT_REQUIRE(forward.reverse != loop().reverse,
                "dynamic_rnn: a gradient must run the other way than its loop.");
  loop().gradient_of = &forward;
}

Var LoopBuilder::StepInput(Var outer) {
  outer = Outside(outer);
  if (const auto found = step_inputs_.find(outer); found != step_inputs_.end())
    return found->second;
  RequireTensor(program(), outer, "step input");
  const VarType& type = Type(outer);
  const std::string subject = fmt::format("the step input \"{}\"", program().Name(outer));
  try {
    ResolveLevel(level_, type.depth, subject);
  } catch (const Error& error) {
    Fail(error.kind(), "dynamic_rnn: {}", error.what());
  }
  if (loop().table == kNoVar)
    UseTable(parent_->Emit("lod_rank_table", {outer}, {{"level", level_}}));

  const Var inner = AddArgument("step", type.WithDepth(type.depth - Level() - 1), outer);
  Add(loop().step_inputs, {outer, inner}, "step inputs");
  return step_inputs_[outer] = inner;
}

Var LoopBuilder::StaticInput(Var outer) {
  outer = Outside(outer);
  if (const auto found = static_inputs_.find(outer); found != static_inputs_.end()) {
    return found->second;
  }
  RequireTensor(program(), outer, "static input");
  const VarType& type = Type(outer);
  if (!type.has_rows()) return Import(outer);
  LODRT_REQUIRE(type.depth >= Level(),
                "dynamic_rnn: the static input \"{}\" has {} LoD levels, so it has no entry for "
                "each sequence of level {}. Spread it with sequence_expand.",
                program().Name(outer), type.depth, Level());

  const Var inner = AddArgument("static", type.WithDepth(type.depth - Level()), outer);
  Add(loop().static_inputs, {outer, inner}, "static inputs");
  static_outers_[inner] = outer;
  return static_inputs_[outer] = inner;
}

Var LoopBuilder::ImportOuter(Var var) {
  LODRT_REQUIRE(Type(var).has_rows(),
                "\"{}\" is a sum over a step's sequences, which a step cannot read.",
                program().Name(var));
  return StaticInput(var);
}

Var LoopBuilder::OuterOfStatic(Var var) const {
  const auto found = static_outers_.find(var);
  return found == static_outers_.end() ? kNoVar : found->second;
}

Var LoopBuilder::BlockKeys(bool per_sequence) {
  LODRT_REQUIRE(loop().table != kNoVar, "dynamic_rnn: call step_input before a random operator.");
  return StepInput(parent_->RowKeys(loop().table, per_sequence));
}

Var LoopBuilder::Memory(Var initial) {
  initial = Outside(initial);
  RequireTensor(program(), initial, "initial memory");
  if (!Type(initial).has_rows()) initial = Import(initial);
  const Var inner = AddArgument("memory", Type(initial).WithDepth(0), initial);
  Add(loop().memories, {initial, inner, kNoVar, editor().ReserveOutput("final", Type(inner))},
      "memories");
  return inner;
}

Loop::Memory& LoopBuilder::FindMemory(Var memory) const {
  const auto found = std::ranges::find(loop().memories, memory, &Loop::Memory::inner);
  LODRT_REQUIRE(found != loop().memories.end(),
                "dynamic_rnn: the variable is not a memory of this loop. Pass what rnn.memory "
                "returned.");
  return *found;
}

void LoopBuilder::UpdateMemory(Var memory, Var value) {
  LODRT_REQUIRE(
      FindMemory(memory).update == kNoVar,
      "dynamic_rnn: \"{}\" already has an update. Call update_memory once for each memory.",
      program().Name(memory));
  value = Import(value);
  if (!Type(value).has_rows()) value = Emit("broadcast_rows", {value, memory});
  if (Type(value) != Type(memory)) {
    Fail(Type(value).dtype == Type(memory).dtype ? ErrorKind::kValue : ErrorKind::kType,
         "dynamic_rnn: the memory \"{}\" is {}, but its update \"{}\" is {}. They must agree.",
         program().Name(memory), Type(memory).ToString(), program().Name(value),
         Type(value).ToString());
  }
  FindMemory(memory).update = value;
}

Var LoopBuilder::Final(Var memory) const { return FindMemory(memory).final; }

Var LoopBuilder::WithRows(Var value) {
  if (Type(value).has_rows()) return value;
  return Emit("broadcast_rows", {value, BlockKeys(false)});
}

Var LoopBuilder::Stack(Var inner) {
  LODRT_REQUIRE(loop().table != kNoVar, "dynamic_rnn: call step_input before output.");
  inner = Import(inner);
  RequireTensor(program(), inner, "output");
  inner = WithRows(inner);
  const Var outer = editor().ReserveOutput("stacked", editor().StackedType(loop(), inner));
  Add(loop().stacked, {outer, inner}, "outputs");
  return outer;
}

Var LoopBuilder::Sum(Var inner, Var like) {
  inner = Import(inner);
  const VarType& type = Type(inner);
  const bool fits = like == kNoVar ? !type.has_rows() && program().vars[inner].block == block_
                                   : OuterOfStatic(like) != kNoVar && Type(like) == type;
  LODRT_REQUIRE(fits && type.is_tensor() && IsFloat(type.dtype),
                "dynamic_rnn: \"{}\" cannot be summed over the steps.", program().Name(inner));
  const Var outer =
      editor().ReserveOutput("summed", like == kNoVar ? type : Type(OuterOfStatic(like)));
  Add(loop().sums, {outer, inner, like}, "sums");
  return outer;
}

const Loop& LoopBuilder::Finish() {
  LODRT_REQUIRE(loop().table != kNoVar,
                "dynamic_rnn: the block has no step input, so it has no steps. Call step_input.");
  for (const Loop::Memory& memory : loop().memories) {
    LODRT_REQUIRE(memory.update != kNoVar,
                  "dynamic_rnn: \"{}\" is never updated. Call update_memory, or use static_input.",
                  program().Name(memory.inner));
    const VarType& initial = Type(memory.initial);
    LODRT_REQUIRE(!initial.has_rows() || initial.depth == Level(),
                  "dynamic_rnn: the initial memory \"{}\" has {} LoD levels, but one row for each "
                  "sequence of level {} means {}. Pool it, or spread it with sequence_expand.",
                  program().Name(memory.initial), initial.depth, Level(), Level());
  }
  editor().AppendLoop(parent_->ops_, parent_->block_, std::move(pending), loop_origin_);
  parent_->FollowSymbolsOfLast();
  return *parent_->ops_.back()->loop;
}

}  // namespace lodrt
