#include "framework/ir/infer_context.h"

#include <algorithm>
#include <cmath>

#include "framework/ir/limits.h"
#include "framework/ir/op_registry.h"
#include "framework/tensor/rank_table.h"

namespace lodrt {
namespace {

const OpDef::Input& Slot(const Op& op, size_t i) {
  return op.def->inputs[std::min(i, op.def->inputs.size() - 1)];
}

void CheckInputCount(const Op& op) {
  const auto& slots = op.def->inputs;
  const unsigned last = slots.empty() ? 0 : slots.back().accepts;
  const size_t least = std::ranges::count_if(
      slots, [](const OpDef::Input& slot) { return (slot.accepts & kOptional) == 0; });
  const bool repeats = (last & kRepeated) != 0;
  LODRT_REQUIRE(op.inputs.size() >= least && (repeats || op.inputs.size() <= slots.size()),
                "it has {} inputs, but takes {}{}.", op.inputs.size(), repeats ? "at least " : "",
                least);
}

}  // namespace

std::vector<VarType> InferContext::Infer(const Program& program, Op& op) {
  try {
    LODRT_REQUIRE(op.def->infer, "it cannot be built from a list of inputs.");
    InferContext context(program, op);
    CheckInputCount(op);
    context.CheckAttrs();
    for (size_t i = 0; i < op.inputs.size(); ++i) context.CheckInput(i);
    if (op.def->works_on_rows()) {
      const int depth = context.CommonDepth();
      if (op.def->op_class == OpClass::kRowWise) context.output_depth_ = depth;
    }
    op.def->infer(context);
    return std::move(context.outputs_);
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", op.type(), error.what());
  }
}

std::string InferContext::Describe(size_t i) const {
  return fmt::format("input {} (\"{}\")", Slot(op_, i).name, program_.Name(op_.inputs[i]));
}

int64_t InferContext::Axis() {
  const int64_t axis = op_.Int("axis");
  const int64_t rank = std::ssize(In(0).shape);
  LODRT_REQUIRE(axis >= -rank && axis < rank,
                "axis is {}, but {} has the row shape {}. Axes count within one row, from 0. "
                "x[None] adds one.",
                axis, Describe(0), FormatShape(In(0).shape));
  SetAttr("axis", axis < 0 ? axis + rank : axis);
  return op_.Int("axis");
}

int InferContext::Level() {
  const int level = ResolveLevel(op_.Int("level"), In(0).depth, Describe(0));
  SetAttr("level", int64_t{level});
  return level;
}

void InferContext::Output(VarType type) {
  CheckShape(type.shape);
  CheckLimit(outputs_.size() + 1, kMaxListed, "it", "outputs");
  outputs_.push_back(std::move(type));
}

void InferContext::CheckAttrs() const {
  for (const auto& [name, kind] : op_.def->attrs) {
    const auto found = op_.attrs.find(name);
    LODRT_REQUIRE(found != op_.attrs.end(), "the attribute {} is missing.", name);
    if (found->second.index() != static_cast<size_t>(kind)) {
      Fail(ErrorKind::kType, "the attribute {} has the wrong type.", name);
    }
    LODRT_REQUIRE(kind != AttrKind::kFloat || std::isfinite(op_.Float(name)),
                  "{} is {}, but must be finite.", name, op_.Float(name));
  }
  for (const auto& [name, value] : op_.attrs) {
    LODRT_REQUIRE(op_.def->attrs.contains(name), "it has no attribute \"{}\".", name);
  }
}

void InferContext::CheckInput(size_t i) const {
  const VarType& type = In(i);
  const auto accepts = [&](unsigned bit) { return (Slot(op_, i).accepts & bit) != 0; };
  const auto expect = [&](bool holds, std::string_view wanted) {
    if (holds) return;
    Fail(ErrorKind::kType, "{} is {}, but must {}.", Describe(i), type.ToString(), wanted);
  };

  if (accepts(kUpdateOnly)) return expect(type.kind == VarKind::kUpdate, "be an update");
  if (accepts(kArrayOnly)) return expect(type.kind == VarKind::kArray, "be a tensor array");
  if (accepts(kRankTableOnly))
    return expect(type.kind == VarKind::kRankTable, "be a rank table, from lod_rank_table");
  if (accepts(kOrRankTable) && type.kind == VarKind::kRankTable) return;
  expect(type.is_tensor() || (accepts(kOrSparse) && type.kind == VarKind::kSparseRows),
         "be a tensor");
  if (accepts(kNumbers)) {
    expect(
        (accepts(kFloats) && IsFloat(type.dtype)) || (accepts(kIntegers) && IsInteger(type.dtype)),
        !accepts(kIntegers) ? "hold floats. Cast it, or declare it as float32"
        : !accepts(kFloats) ? "hold integers. Cast it, or declare it as int64"
                            : "hold numbers. Cast it");
  }
  if (accepts(kSameDType) && type.dtype != In(0).dtype) {
    expect(false,
           fmt::format("be {} like {}. Cast one of them", DTypeName(In(0).dtype), Describe(0)));
  }
  expect(!accepts(kRowlessOnly) || !type.has_rows(), "be rowless, as a parameter is");
  expect(!accepts(kRowsOnly) || type.has_rows(), "have rows, as an input has");
  if (op_.def->op_class == OpClass::kUpdate) {
    // Reading state directly would make the result depend on the order of the updates.
    const bool is_state = !type.has_rows() && program_.vars[op_.inputs[i]].producer == nullptr;
    expect(is_state == accepts(kUpdatedState), is_state ? "be computed, not state" : "be state");
  }
}

int InferContext::CommonDepth() const {
  std::optional<size_t> first;
  for (size_t i = 0; i < num_inputs(); ++i) {
    if (!In(i).has_rows()) continue;
    if (!first) first = i;
    LODRT_REQUIRE(In(i).depth == In(*first).depth,
                  "{} has {} LoD levels and {} has {}, so their rows do not pair up. Pool the "
                  "deeper one, or spread the other with sequence_expand.",
                  Describe(*first), In(*first).depth, Describe(i), In(i).depth);
  }
  return first ? In(*first).depth : kRowless;
}

}  // namespace lodrt
