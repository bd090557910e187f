#include "framework/ir/builder.h"

#include <algorithm>

#include "framework/ir/limits.h"
#include "framework/ir/op_registry.h"
#include "platform/error.h"

namespace lodrt {
namespace {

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

}  // namespace

Builder::Builder(Program& program, Mode mode)
    : program_(program), root_(*this), ops_(program.ops), mode_(mode) {}

Builder::Builder(Builder& parent, Ops& ops, BlockKind kind)
    : program_(parent.program_),
      root_(parent.root_),
      parent_(&parent),
      ops_(ops),
      block_(static_cast<int>(program_.is_step.size())),
      mode_(parent.mode_),
      per_sample_(parent.per_sample_ || kind != BlockKind::kPerBatch) {
  CheckLimit(program_.is_step.size(), kMaxListed, "The program", "blocks of loops and branches");
  program_.is_step.push_back(kind == BlockKind::kStep);
  int nesting = 0;
  for (const Builder* block = this; !block->is_root(); block = block->parent_) ++nesting;
  LODRT_REQUIRE(nesting <= kMaxBlockNesting, "Loops and conditionals may nest at most {} deep.",
                kMaxBlockNesting);
}

Var Builder::NewVar(std::string_view stem, VarType type, int block) {
  CheckLimit(program_.vars.size() + 1, kMaxVariables, "The program", "variables");
  const auto var = static_cast<Var>(program_.vars.size());
  program_.vars.push_back({fmt::format("{}#{}", stem, var), std::move(type), block});
  return var;
}

Var Builder::Declare(const std::string& name, const VarType& type) {
  LODRT_REQUIRE(!name.empty(), "An input or a parameter needs a name.");
  CheckLimit(name.size(), kMaxNameBytes, "A name", "bytes");
  LODRT_REQUIRE(
      !program_.declared.contains(name),
      "The program already has an input or a parameter named \"{}\". Choose another name.", name);
  LODRT_REQUIRE(type.is_tensor(), "\"{}\" must be a tensor.", name);
  CheckShape(type.shape);
  const Var var = NewVar(name, type, kRootBlock);
  program_.vars[var].name = name;
  program_.declared.emplace(name, var);
  return var;
}

Var Builder::AddInput(InputSpec spec) {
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
  program_.vars[spec.var].symbols = spec.symbols;
  return program_.inputs.emplace_back(std::move(spec)).var;
}

Var Builder::AddState(StateSpec spec) {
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

Var Builder::RandomState() {
  const auto found = std::ranges::find(program_.states, StateSpec::Role::kRandom, &StateSpec::role);
  if (found != program_.states.end()) return found->var;
  return AddState({std::string(kRandomStateName), {DType::kInt64, {2}}, StateSpec::Role::kRandom});
}

void Builder::SetSymbols(Var var, VocabularyPtr symbols) {
  if (!Type(var).is_tensor() || !IsInteger(Type(var).dtype)) {
    Fail(ErrorKind::kType, "\"{}\" is {}, but only ids can have symbols.", program_.Name(var),
         Type(var).ToString());
  }
  program_.vars[var].symbols = std::move(symbols);
}

const VarInfo& Builder::Info(Var var) const {
  LODRT_REQUIRE(var >= 0 && var < std::ssize(program_.vars), "There is no variable {}.", var);
  return program_.vars[var];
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
  LODRT_REQUIRE(!def.internal || mode_ != Mode::kUser, "Only the planner may emit {}.", type);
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
  CheckLimit(inputs.size(), kMaxListed, def.type, "inputs");
  // Passes may lengthen a step that was within the limit.
  if (in_step() && mode_ == Mode::kUser)
    CheckLimit(ops_.size() + 1, kMaxListed, "The step of a loop", "operators");
  RefuseSums(def.type, inputs);
  auto op = std::make_unique<Op>();
  op->def = &def;
  op->inputs = std::move(inputs);
  op->attrs = std::move(attrs);
  op->origin = origin();
  std::vector<VarType> types = InferContext::Infer(program_, *op);
  RefuseMixing(*op, types);
  // Before the first output is made, as none may outlive its operator.
  CheckLimit(program_.vars.size() + types.size(), kMaxVariables, "The program", "variables");

  Vars* outputs = &op->outputs;
  if (mode_ == Mode::kOptimizing) {
    outputs = &emitted_[{&def, op->inputs, op->attrs}];
    if (!outputs->empty()) return *outputs;
  }
  for (VarType& type : types) {
    outputs->push_back(NewVar(def.type, std::move(type), block_));
    program_.vars.back().producer = op.get();
  }
  op->outputs = *outputs;
  return ops_.emplace_back(std::move(op))->outputs;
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
