#include "framework/ir/control_builder.h"

#include <algorithm>

#include "framework/ir/limits.h"
#include "framework/ir/op_registry.h"
#include "platform/error.h"

namespace lodrt {

class ControlBuilder::BlockBuilder final : public Builder {
 public:
  BlockBuilder(Builder& parent, Ops& ops, Var predicate, bool repeats)
      : Builder(parent, ops,
                parent.Type(predicate).has_rows() ? BlockKind::kPerSample : BlockKind::kPerBatch),
        predicate_(predicate),
        repeats_(repeats) {}

 private:
  // A branch that is not taken must raise no error and spoil no gradient. Passes come after
  // gradients, and may move work on weights, which cannot fail, to where its result is kept.
  bool Hoists(const Vars& outer_inputs) const override {
    return std::ranges::all_of(outer_inputs, [&](Var var) {
      const VarType& type = Type(var);
      // An array's rows are those of the whole batch. A `while` that drops finished samples cannot
      // read them, so it has them read before it starts.
      if (type.kind == VarKind::kArray)
        return repeats_ && type.has_rows() && Type(predicate_).has_rows();
      return repeats_ || (mode_ == Mode::kOptimizing && !type.has_rows() && IsFloat(type.dtype));
    });
  }

  // A sample keeps its place in the whole batch, whichever others chose this block.
  Var BlockKeys(bool per_sequence) override {
    return Type(predicate_).has_rows() ? parent_->RowKeys(predicate_, per_sequence)
                                       : Builder::BlockKeys(per_sequence);
  }

  const Var predicate_;
  const bool repeats_;
};

ControlBuilder::ControlBuilder(Builder& parent, Var predicate, size_t blocks)
    : parent_(parent), type_(blocks == 1 ? "while" : "cond"), origin_(parent.origin()) {
  control_->predicate = parent.Import(predicate);
  control_->blocks.resize(blocks);
  const VarType& type = parent.Type(control_->predicate);
  if (!type.is_tensor() || type.dtype != DType::kBool || type.width() != 1 || type.depth > 0) {
    Fail(ErrorKind::kType,
         "{}: the condition \"{}\" is {}, but must be one bool, for the batch or for each sample. "
         "Make one with a comparison, lr.any or sequence_pool, or choose elements with lr.where.",
         type_, parent.program().Name(predicate), type.ToString());
  }
  per_sample_ = type.has_rows();
  LODRT_REQUIRE(per_sample_ || !parent.in_step(),
                "{}: in a step, the condition needs a row for each sequence.", type_);
}

ControlBuilder::ControlBuilder(Builder& parent, Var predicate)
    : ControlBuilder(parent, predicate, size_t{2}) {
  Open();
}

ControlBuilder::ControlBuilder(Builder& parent, Var predicate, const Vars& initial,
                               int64_t max_iterations)
    : ControlBuilder(parent, predicate, size_t{1}) {
  LODRT_REQUIRE(max_iterations >= 0, "while: max_iterations is {}, but must be at least 0.",
                max_iterations);
  control_->max_iterations = max_iterations;
  Open();
  for (const Var var : initial) {
    const VarType& type = parent.Type(control_->initial.emplace_back(Passed(parent, var)));
    LODRT_REQUIRE(!per_sample_ || type.has_rows(),
                  "while: each sample stops by itself, so \"{}\" needs a row for each.",
                  parent.program().Name(var));
    arguments_.push_back(block().AddArgument("carried", type, control_->initial.back()));
  }
  control_->blocks[0].arguments = arguments_;
}

void ControlBuilder::Open() {
  builders_.push_back(std::make_unique<BlockBuilder>(parent_, control_->blocks[yielded_].ops,
                                                     control_->predicate, control_->is_while()));
}

Builder& ControlBuilder::block() const {
  LODRT_REQUIRE(yielded_ < builders_.size(), "{}: it has no more blocks.", type_);
  return *builders_.back();
}

// `var` as a value that enters or leaves a block.
Var ControlBuilder::Passed(Builder& builder, Var var) const {
  var = builder.Import(var);
  const VarType& type = builder.Type(var);
  const bool takes_arrays = !per_sample_ || control_->is_while();
  if (!type.is_tensor() && (type.kind != VarKind::kArray || !takes_arrays)) {
    Fail(ErrorKind::kType, "{}: \"{}\" is {}, but must be a tensor{}.", type_,
         builder.program().Name(var), type.ToString(),
         takes_arrays ? " or a tensor array" : ", as each sample has its own condition");
  }
  return var;
}

void ControlBuilder::CheckResults(const Vars& results) const {
  const Program& program = parent_.program();
  const bool is_while = control_->is_while();
  if (!is_while && yielded_ == 0) return;
  Vars models = is_while ? control_->initial : control_->blocks[0].results;
  if (is_while) models.push_back(control_->predicate);
  LODRT_REQUIRE(results.size() == models.size(),
                "{}: a block gives {} values, where {} are needed.", type_, results.size(),
                models.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const VarType& was = program.Type(models[i]);
    const VarType& now = program.Type(results[i]);
    if (was == now) continue;
    const bool is_predicate = is_while && i + 1 == results.size();
    Fail(was.dtype == now.dtype ? ErrorKind::kValue : ErrorKind::kType,
         "{}: {} is {} {}, but {} {}. They must agree; lr.full_like gives a number rows.", type_,
         is_predicate ? "the condition" : fmt::format("value {}", i), was.ToString(),
         is_while ? "at the start" : "if true", now.ToString(),
         is_while ? "after the body" : "if false");
  }
}

void ControlBuilder::Yield(Vars results) {
  Builder& builder = block();
  for (Var& result : results) result = Passed(builder, result);
  CheckResults(results);
  control_->blocks[yielded_++].results = std::move(results);
  if (yielded_ < control_->blocks.size()) Open();
}

void ControlBuilder::Revise(size_t i, Var outer) {
  Vars& results = control_->blocks[0].results;
  LODRT_REQUIRE(yielded_ == 1 && !control_->is_while() && i < results.size(),
                "{}: it has no result {} to revise.", type_, i);
  results[i] = Passed(parent_, outer);
}

Vars ControlBuilder::Finish() {
  LODRT_REQUIRE(control_ && yielded_ == control_->blocks.size(), "{}: a block is missing.", type_);
  const Program& program = parent_.program();
  for (const Var var : Captures(*control_)) {
    const VarType& type = program.Type(var);
    LODRT_REQUIRE(
        !per_sample_ || type.kind != VarKind::kArray || !type.has_rows(),
        "{}: each sample has its own condition, so its blocks cannot use the tensor array "
        "\"{}\". Give it one condition for the batch, such as lr.any(...).",
        type_, program.Name(var));
  }
  parent_.RefuseSums(type_, InputsOf(*control_));

  const Vars& values = control_->is_while() ? arguments_ : control_->blocks[0].results;
  for (const Var var : values) {
    const VarType& type = program.Type(var);
    LODRT_REQUIRE(!per_sample_ || type.has_rows() || (origin_.is_gradient && IsFloat(type.dtype)),
                  "cond: each sample has its own condition, so \"{}\" needs a row for each.",
                  program.Name(var));
  }
  LODRT_REQUIRE(!values.empty(), "{}: it needs at least one value.", type_);
  CheckLimit(values.size(), kMaxListed, type_, "values");
  Vars outputs =
      parent_.editor().AppendControl(parent_.ops_, parent_.block_, std::move(control_), origin_);
  parent_.FollowSymbolsOfLast();
  return outputs;
}

}  // namespace lodrt
