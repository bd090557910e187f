#include "fluid/translator.h"

#include <algorithm>
#include <utility>

#include "framework/text.h"

namespace lodrt::fluid {
namespace {

std::map<std::string, Rule, std::less<>>& Registry() {
  static auto* const rules = new std::map<std::string, Rule, std::less<>>;
  return *rules;
}

std::string Describe(const OpDesc& op) {
  const Names& out = op.Outputs("Out");
  const Names written = out.empty() || HoldsBlock(op) ? Writes(op) : out;
  return written.empty() ? op.type : fmt::format("{} (for {})", op.type, Quote(written.front()));
}

}  // namespace

bool DefineRules(std::initializer_list<std::pair<const char*, Rule>> rules) {
  Registry().insert(rules.begin(), rules.end());
  return true;
}

const std::map<std::string, Rule, std::less<>>& AllRules() { return Registry(); }

Translator::Translator(Program& target, const ProgramDesc& source, Assumptions& assumptions,
                       Use use)
    : source_(source), assumptions_(assumptions), use_(use), root_(target) {
  for (const BlockDesc& block : source) {
    for (const VarDesc& var : block.vars) declarations_.emplace(var.name, var);
  }
}

const VarDesc* Translator::Declaration(std::string_view name) const {
  const auto found = declarations_.find(name);
  return found == declarations_.end() ? nullptr : &found->second;
}

void Translator::Declare(const VarDesc& var) {
  declarations_[var.name] = var;
  if (var.is_parameter()) return;
  try {
    Set(var.name, AddInput(var));
  } catch (const Error& error) {
    Fail(error.kind(), "the input {}: {}", Quote(var.name), error.what());
  }
}

Tensor Translator::AddInput(const VarDesc& var) {
  LODRT_REQUIRE(var.kind == kTensorKind && !var.dims.empty(), "it is not a tensor with dims.");
  LODRT_REQUIRE(var.lod_level >= 0 && var.lod_level <= kMaxLoDDepth, "its lod_level is {}.",
                var.lod_level);
  Tensor x{.type = {DTypeOf(var.dtype)}, .levels = var.lod_level};
  x.padded = var.lod_level == 0 && var.dims.size() > 1 && var.dims[1] < 0;
  x.type.depth = x.levels + x.padded;
  x.type.shape.assign(var.dims.begin() + x.lead(), var.dims.end());
  LODRT_REQUIRE(
      std::ranges::all_of(x.type.shape, [](int64_t dim) { return dim >= 0; }),
      "its dims are {}, but only the first may be unknown or, with no LoD, the first two.",
      FormatShape(var.dims));
  if (const auto found = assumptions_.inputs.find(var.name); found != assumptions_.inputs.end()) {
    x.type.depth = found->second.type.depth;
    x.levels = found->second.levels;
  }
  if (var.dims[0] > 0) x.rows = var.dims[0];
  if (!x.padded) x.input = var.name;

  if (has_independent_feeds()) {
    const Var batch = root_.AddInput({var.name, x.type.WithDepth(x.type.depth + 1)});
    x.var = root_.Emit("lod_drop_level", {batch}, {{"level", int64_t{0}}});
    return x;
  }
  VarType fed = x.type;
  if (for_model() && IsInteger(fed.dtype) && fed.shape == Shape{1}) fed.shape.clear();
  x.var = root_.AddInput({var.name, fed});
  if (fed != x.type) x.var = root_.Emit("reshape", {x.var}, {{"shape", x.type.shape}});
  return x;
}

Tensor Translator::AddParameter(const VarDesc& var) {
  try {
    LODRT_REQUIRE(var.kind == kTensorKind,
                  "it is stored as selected rows, which is not supported.");
    LODRT_REQUIRE(!var.dims.empty(), "it has no dims.");
    const VarType type{DTypeOf(var.dtype), var.dims};
    const auto& declared = root_.program().declared;
    if (const auto found = declared.find(var.name); found != declared.end()) {
      LODRT_REQUIRE(root_.Type(found->second) == type, "it is {}, but was declared as {}.",
                    type.ToString(), root_.Type(found->second).ToString());
      return Plain(found->second);
    }
    return Plain(
        root_.AddState({.name = var.name, .type = type, .trainable = IsFloat(type.dtype)}));
  } catch (const Error& error) {
    Fail(error.kind(), "the parameter {}: {}", Quote(var.name), error.what());
  }
}

void Translator::CountReads(const OpList& ops, const Names& fetches) {
  for (const std::string& name : fetches) ++reads_[name];
  for (const OpDesc* op : ops) {
    Walk(source_, *op, [&](const OpDesc& each) {
      for (const std::string& name : Reads(each)) ++reads_[name];
    });
  }
}

void Translator::Apply(const OpDesc& op) {
  const OpDesc* outer = std::exchange(op_, &op);
  builder_->origin() = {.location = op.location, .type = op.type};
  try {
    const auto rule = Registry().find(op.type);
    LODRT_REQUIRE(rule != Registry().end(), "this Fluid operator is not supported.");
    rule->second(*this);
  } catch (const RuleError&) {
    throw;
  } catch (const Error& error) {
    throw RuleError(error.kind(),
                    fmt::format("{}: {}{}", Describe(op), error.what(),
                                op.location.empty() ? "" : " (built at " + op.location + ")"));
  }
  op_ = outer;
}

const Tensor* Translator::Find(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return &found->second;
  const VarDesc* var = Declaration(name);
  if (var == nullptr || !var->is_parameter()) return nullptr;
  return &values_.emplace(name, AddParameter(*var)).first->second;
}

Tensor Translator::Peek(const std::string& name) {
  const Tensor* value = Find(name);
  LODRT_REQUIRE(value != nullptr, "{} is read, but is no input, parameter or earlier result.",
                Quote(name));
  return *value;
}

Tensor Translator::Force(Tensor x) {
  if (x.var == kNoVar) x.var = x.recipe->emit(*this);
  x.type = builder_->Type(x.var);
  x.recipe = nullptr;
  return x;
}

Tensor Translator::In(std::string_view slot) {
  Tensor x = Get(op_->Input(slot));
  LODRT_REQUIRE(x.type.is_tensor(), "its input {} is {}, not a tensor.", slot, x.type.ToString());
  return x;
}

std::vector<Tensor> Translator::Ins(std::string_view slot) {
  std::vector<Tensor> all;
  for (const std::string& name : op_->Inputs(slot)) {
    const VarType& type = all.emplace_back(Get(name)).type;
    LODRT_REQUIRE(type.is_tensor(), "{} is {}, not a tensor.", Quote(name), type.ToString());
  }
  LODRT_REQUIRE(!all.empty(), "its slot {} is empty.", slot);
  return all;
}

void Translator::Out(std::string_view slot, const Tensor& value) {
  if (op_->Outputs(slot).empty()) return;
  // Fluid has no tensor without dims, and the rules rely on that.
  const bool has_no_dims = value.var != kNoVar && value.type.is_tensor() && value.rank() == 0;
  Set(op_->Output(slot),
      has_no_dims ? Plain(builder_->Emit("reshape", {value.var}, {{"shape", Shape{1}}})) : value);
}

Tensor Translator::Like(const Tensor& model, Var var) const {
  return {builder_->Type(var), var,         model.levels, model.padded,
          model.rows,          model.group, model.input};
}

void Translator::AskOfInput(const Tensor& x, int depth, int levels) {
  if (x.input.empty() || depth > kMaxLoDDepth) return;
  assumptions_.inputs[x.input] = {.type = x.type.WithDepth(depth), .levels = levels};
  throw Restart();
}

Names Translator::Outliving(const OpDesc& op) {
  NameSet local;
  std::map<std::string, int64_t> reads_within;
  Walk(source_, op, [&](const OpDesc& each) {
    if (&each != &op) {
      for (const std::string& name : Reads(each)) ++reads_within[name];
    }
    if (!HoldsBlock(each)) return;
    for (const VarDesc& var : source_[each.Int(kSubBlock)].vars) {
      if (!var.persistable) local.insert(var.name);
    }
  });
  Names names;
  for (const std::string& name : WrittenWithin(source_, op)) {
    if (local.contains(name)) continue;
    const VarDesc* var = Declaration(name);
    if (Find(name) != nullptr || reads_[name] > reads_within[name] ||
        (var != nullptr && var->kind == kArrayKind)) {
      names.push_back(name);
    }
  }
  return names;
}

Translator::Scope::Scope(Translator& translator, Builder& builder, const OpDesc& op)
    : translator_(translator), outer_(std::exchange(translator.builder_, &builder)) {
  auto& values = translator.values_;
  for (const std::string& name : WrittenWithin(translator.source_, op)) {
    const auto found = values.find(name);
    before_[name] = found == values.end() ? std::nullopt : std::optional(found->second);
  }
}

Translator::Scope::~Scope() {
  translator_.builder_ = outer_;
  for (auto& [name, value] : before_) {
    translator_.values_.erase(name);
    if (value) translator_.values_.emplace(name, std::move(*value));
  }
}

}  // namespace lodrt::fluid
