#include "framework/ir/builder.h"

#include <algorithm>

#include "framework/ir/limits.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/symbol_flow.h"
#include "platform/error.h"

namespace lodrt {

Builder::Builder(Program& program, Mode mode)
    : program_(program), root_(*this), ops_(program.ops), mode_(mode) {}

Builder::Builder(Builder& parent, Ops& ops, BlockKind kind)
    : program_(parent.program_),
      root_(parent.root_),
      parent_(&parent),
      ops_(ops),
      block_(editor().AddBlock(parent.block_, kind == BlockKind::kStep)),
      mode_(parent.mode_),
      per_sample_(parent.per_sample_ || kind != BlockKind::kPerBatch) {
  int nesting = 0;
  for (const Builder* block = this; !block->is_root(); block = block->parent_) ++nesting;
  LODRT_REQUIRE(nesting <= kMaxBlockNesting, "Loops and conditionals may nest at most {} deep.",
                kMaxBlockNesting);
}

Var Builder::RandomState() {
  const auto found = std::ranges::find(program_.states, StateSpec::Role::kRandom, &StateSpec::role);
  if (found != program_.states.end()) return found->var;
  return AddState({std::string(kRandomStateName), {DType::kInt64, {2}}, StateSpec::Role::kRandom});
}

const VarInfo& Builder::Info(Var var) const {
  LODRT_REQUIRE(var >= 0 && var < std::ssize(program_.vars), "There is no variable {}.", var);
  return program_.vars[var];
}

// Work on static inputs has moved out of the step, so the ids may have a variable there too.
void Builder::SetSymbols(Var var, const VocabularyPtr& symbols) {
  editor().SetSymbols(var, symbols);
  const Var outer = OuterOfStatic(var);
  if (!is_root()) parent_->SetSymbols(outer == kNoVar ? var : outer, symbols);
}

Var Builder::AddArgument(std::string_view stem, VarType type, Var outer) {
  const Var argument = editor().AddArgument(stem, std::move(type), block_);
  if (const VocabularyPtr& symbols = Info(outer).symbols; symbols && mode_ == Mode::kUser)
    editor().SetSymbols(argument, symbols);
  return argument;
}

void Builder::FollowSymbolsOfLast() {
  if (mode_ == Mode::kUser) FollowSymbols(program_, *ops_.back());
}

Var Builder::Import(Var var) {
  const VarInfo& info = Info(var);
  if (info.block == block_) return var;
  const Builder* owner = parent_;
  while (owner != nullptr && owner->block_ != info.block) owner = owner->parent_;
  LODRT_REQUIRE(
      owner != nullptr,
      "\"{}\" cannot be read here. A variable of a step exists only inside its block, and "
      "a loop's outputs only after it. Pass it to rnn.output, or use rnn.final; from a while_loop "
      "or a cond, return it.",
      info.name);
  return program_.IsShared(var) ? var : ImportOuter(var);
}

bool Builder::Hoists(const Vars& /*outer_inputs*/) const { return in_step(); }

Var Builder::ImportOuter(Var var) { return parent_->Import(var); }

Var Builder::OuterOfStatic(Var /*var*/) const { return kNoVar; }

Var Builder::BlockKeys(bool per_sequence) {
  return is_root() ? kNoVar : parent_->BlockKeys(per_sequence);
}

Vars Builder::EmitAll(std::string_view type, Vars inputs, Attrs attrs) {
  const OpDef& def = FindOp(type);
  LODRT_REQUIRE(!def.internal || is_runtime(), "Only the planner may emit {}.", type);
  const auto is_own = [&](Var var) { return Info(var).block == block_; };
  if (std::ranges::none_of(inputs, is_own) && Hoists(inputs)) {
    Vars outputs = parent_->EmitAll(type, std::move(inputs), std::move(attrs));
    if (const Op* op = Info(outputs[0]).producer) RefuseMixing(*op, {Type(outputs[0])});
    return outputs;
  }
  for (Var& input : inputs) input = Import(input);
  if (!in_step()) return Append(def, std::move(inputs), std::move(attrs));

  Vars outer_inputs;
  for (const Var input : inputs)
    outer_inputs.push_back(program_.IsShared(input) ? input : OuterOfStatic(input));
  if (def.op_class == OpClass::kRowWise && std::ranges::count(outer_inputs, kNoVar) == 0) {
    Vars outputs = parent_->EmitAll(type, std::move(outer_inputs), std::move(attrs));
    for (Var& output : outputs) output = Import(output);
    return outputs;
  }
  return Append(def, std::move(inputs), std::move(attrs));
}

void Builder::RefuseMixing(const Op& op, const std::vector<VarType>& outputs) {
  LODRT_REQUIRE(!per_sample_ || origin().is_gradient || !MixesSamples(program_, op, outputs),
                "{}: this would mix the {}, whose results must not depend on each "
                "other. Reduce along an axis of the row instead, or after the block.",
                op.type(), in_step() ? "sequences of a step" : "samples that chose this block");
}

void Builder::RefuseSums(std::string_view type, const Vars& inputs) const {
  for (const Var input : inputs) {
    LODRT_REQUIRE(Type(input).has_rows() || program_.IsShared(input),
                  "{}: \"{}\" is a sum over a step's sequences, which a step cannot read.", type,
                  program_.Name(input));
  }
}

Vars Builder::Append(const OpDef& def, Vars inputs, Attrs attrs) {
  // Passes may lengthen a step that was within the limit.
  if (in_step() && !is_runtime())
    CheckLimit(ops_.size() + 1, kMaxListed, "The step of a loop", "operators");
  RefuseSums(def.type, inputs);
  Editor::Draft draft = editor().Check(block_, def, std::move(inputs), std::move(attrs), origin());
  RefuseMixing(*draft.op, draft.outputs);
  if (mode_ != Mode::kOptimizing) {
    Vars outputs = editor().Insert(std::move(draft), ops_, ops_.size());
    FollowSymbolsOfLast();
    return outputs;
  }

  Vars& outputs = emitted_[{&def, draft.op->inputs, draft.op->attrs}];
  if (outputs.empty()) outputs = editor().Insert(std::move(draft), ops_, ops_.size());
  return outputs;
}

Var Builder::Emit(std::string_view type, Vars inputs, Attrs attrs) {
  return EmitAll(type, std::move(inputs), std::move(attrs)).front();
}

Var Builder::Constant(DType dtype, double value, const Shape& shape) {
  LODRT_REQUIRE(CanHold(dtype, value), "{} cannot hold {}. Cast the variable to a float dtype.",
                DTypeName(dtype), value);
  std::string data = VisitDType(dtype, [&]<typename T>() {
    const auto element = static_cast<T>(value);
    return std::string(reinterpret_cast<const char*>(&element), sizeof(T));
  });
  return Emit(
      "constant", {},
      {{"dtype", std::string(DTypeName(dtype))}, {"shape", shape}, {"data", std::move(data)}});
}

Var Builder::RowKeys(Var like, bool per_sequence) {
  like = Import(like);
  if (!Type(like).has_rows()) return Constant(DType::kInt64, 0);
  Vars inputs = {like};
  const bool plain_rows = Type(like).is_tensor() && Type(like).depth == 0;
  if (const Var keys = BlockKeys(plain_rows && per_sequence); keys != kNoVar) {
    if (plain_rows) return keys;
    inputs.push_back(keys);
  }
  return Emit("row_keys", inputs, {{"per_sequence", int64_t{per_sequence}}});
}

}  // namespace lodrt
