// The editor refuses an edit that would spoil a program, and the verifier finds one that went
// around it.

#include "framework/ir/editor.h"

#include "framework/ir/loop_builder.h"
#include "framework/ir/op_registry.h"
#include "framework/ir/verifier.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

// exp(tanh(x)), and then a loop whose step is h = tanh(row + h).
class Edit : public ::testing::Test {
 protected:
  Edit() {
    LoopBuilder step(builder_, 0, false);
    const Var row = step.StepInput(second_);
    const Var h = step.Memory(builder_.Constant(DType::kFloat32, 0, {2}));
    sum_ = step.Emit("add", {row, h});
    const Var next = step.Emit("tanh", {sum_});
    step.UpdateMemory(h, next);
    graph_.results = {step.Stack(next)};
    step.Finish();
  }

  Op& Maker(Var var) const { return *graph_.program.vars[var].producer; }
  Op& LoopOp() const { return Maker(graph_.results[0]); }

  void Fuse(std::vector<const Op*> members, Vars inputs, Vars outputs) {
    std::vector<Editor::Fusion> fusions;
    fusions.push_back({std::move(members), &FindOp("row_program"), std::move(inputs),
                       std::move(outputs), std::make_unique<FusedBody>()});
    editor_.Fuse(ops_, std::move(fusions));
  }

  Graph graph_;
  Ops& ops_ = graph_.program.ops;
  Editor editor_{graph_.program};
  Builder builder_{graph_.program};
  const Var x_ = builder_.AddInput({"x", {DType::kFloat32, {2}, 1}});
  const Var first_ = builder_.Emit("tanh", {x_});
  const Var second_ = builder_.Emit("exp", {first_});
  Var sum_ = kNoVar;
};

TEST_F(Edit, InsertsOnlyWhereTheInputsExist) {
  const auto negate = [&](Var var) {
    return editor_.Check(kRootBlock, FindOp("neg"), {var}, {}, {});
  };
  EXPECT_LODRT_ERROR(negate(sum_), "its block cannot read");
  EXPECT_LODRT_ERROR(editor_.Insert(negate(first_), ops_, 0), "would run before its input");
  editor_.Insert(negate(first_), ops_, 1);
  EXPECT_TRUE(ops_[1]->Is("neg"));
  Verify(graph_);
}

TEST_F(Edit, StacksOnlyTheValuesOfTheStep) {
  EXPECT_LODRT_ERROR(editor_.AddStacked(LoopOp(), first_), "cannot be stacked");
  graph_.results.push_back(editor_.AddStacked(LoopOp(), sum_));
  Verify(graph_);
}

TEST_F(Edit, KeepsEachOperatorAfterItsInputs) {
  EXPECT_LODRT_ERROR(editor_.Reorder(ops_, {&Maker(second_), &Maker(first_)}), "would run before");
  EXPECT_LODRT_ERROR(editor_.Reorder(ops_, {&Maker(first_)}), "leaves out");
  EXPECT_LODRT_ERROR(editor_.Schedule(*LoopOp().loop, {Stage::kStep, Stage::kBefore}, {}),
                     "would run before");
  Verify(graph_);
}

TEST_F(Edit, FusesOnlyWithAllOperands) {
  const std::vector<const Op*> members = {&Maker(first_), &Maker(second_)};
  EXPECT_LODRT_ERROR(Fuse(members, {}, {second_}), "lacks an input of tanh");
  EXPECT_LODRT_ERROR(Fuse(members, {x_}, {first_}), "is still read");
  Fuse(members, {x_}, {second_});
  EXPECT_EQ(PartsOf(Maker(second_)).size(), 2);
  Verify(graph_);
}

TEST_F(Edit, RefusesToMatchAMistypedOperator) {
  EXPECT_FALSE(Maker(first_).Is("exp"));
  EXPECT_LODRT_ERROR(Maker(first_).Is("tahn"), "There is no operator \"tahn\"");
}

using Verifier = Edit;

TEST_F(Verifier, FindsAReadBeforeItsAssignment) {
  std::swap(ops_[0], ops_[1]);
  EXPECT_LODRT_ERROR(Verify(graph_), "is read before it is assigned");
}

TEST_F(Verifier, FindsAValueThatEscapesItsStep) {
  graph_.results.push_back(sum_);
  EXPECT_LODRT_ERROR(Verify(graph_), "is read outside its block");
}

TEST_F(Verifier, FindsAWrongType) {
  Maker(first_).inputs = {builder_.AddInput({"wide", {DType::kFloat32, {3}, 1}})};
  EXPECT_LODRT_ERROR(Verify(graph_), "but must be float32 rows of shape (3,)");
}

TEST_F(Verifier, FindsAnUndeclaredAttribute) {
  LoopOp().attrs["hint"] = int64_t{1};
  EXPECT_LODRT_ERROR(Verify(graph_), "its schema has none");
}

TEST_F(Verifier, FindsAStaleListOfOperands) {
  LoopOp().inputs.pop_back();
  EXPECT_LODRT_ERROR(Verify(graph_), "not those of its step");
}

TEST_F(Verifier, FindsAValueThatIsSunkPastItsReader) {
  Maker(sum_).stage = Stage::kAfter;
  EXPECT_LODRT_ERROR(Verify(graph_), "is made at a later stage");
}

}  // namespace
}  // namespace lodrt
