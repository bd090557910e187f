#include "framework/ir/limits.h"

#include "fluid/wire.h"
#include "framework/files/program_proto.h"
#include "framework/ir/control_builder.h"
#include "framework/ir/loop_builder.h"
#include "framework/runtime/kernel.h"
#include "platform/flags.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

class Limits : public testing::Test {
 protected:
  ~Limits() override { SetFlags({{"cpu_memory_limit_mb", "0"}}); }

  Vars Split(size_t parts) {
    return builder_.EmitAll("split", {empty_}, {{"axis", 0}, {"sizes", Shape(parts)}});
  }

  Program program_;
  Builder builder_{program_};
  const Var x_ = builder_.AddInput({"x", {DType::kFloat32, {1}, 1}});
  const Var empty_ = builder_.AddInput({"empty", {DType::kFloat32, {0}, 0}});
  const Var flag_ = builder_.Constant(DType::kBool, 1);
};

TEST_F(Limits, OnTheOperandsOfAnOperator) {
  Vars parts = Split(kMaxListed);
  builder_.Emit("concat", parts, {{"axis", 0}});
  parts.push_back(empty_);
  EXPECT_LODRT_ERROR(builder_.Emit("concat", parts, {{"axis", 0}}),
                     "concat would have 16385 inputs, and the limit is 16384.");
  EXPECT_LODRT_ERROR(Split(kMaxListed + 1), "split: it would have 16385 outputs");

  ControlBuilder cond(builder_, flag_);
  cond.Yield(parts);
  cond.Yield(parts);
  EXPECT_LODRT_ERROR(cond.Finish(), "cond would have 16385 values");
}

TEST_F(Limits, OnVariablesLeavesTheProgramAsItWas) {
  while (program_.vars.size() + kMaxListed <= kMaxVariables) Split(kMaxListed);
  const size_t before = program_.vars.size();
  EXPECT_LODRT_ERROR(Split(kMaxListed), "variables, and the limit is 1048576.");
  EXPECT_EQ(program_.vars.size(), before);
  Split(kMaxVariables - before);
  EXPECT_LODRT_ERROR(builder_.AddState({"w", {}}), "would have 1048577 variables");
}

TEST_F(Limits, OnInputsOutputsAndNames) {
  EXPECT_LODRT_ERROR(builder_.AddState({std::string(kMaxNameBytes + 1, 'w'), {}}),
                     "A name would have 4097 bytes");
  const auto add_input = [&] {
    builder_.AddInput({std::to_string(program_.inputs.size()), builder_.Type(x_)});
  };
  while (program_.inputs.size() < kMaxListed) add_input();
  EXPECT_LODRT_ERROR(add_input(), "The program would have 16385 inputs");
  EXPECT_LODRT_ERROR(CheckOutputs(program_, NamedOutputs(kMaxListed + 1, {"y", x_})),
                     "The model would have 16385 outputs");
}

TEST_F(Limits, OnAStep) {
  LoopBuilder step(builder_, 0, false);
  const Var row = step.StepInput(x_);
  for (size_t i = 0; i < kMaxListed; ++i) step.Stack(step.Emit("neg", {row}));
  EXPECT_LODRT_ERROR(step.Emit("neg", {row}), "The step of a loop would have 16385 operators");
  EXPECT_LODRT_ERROR(step.Stack(row), "dynamic_rnn: it would have 16385 outputs");
}

TEST_F(Limits, OnBlocks) {
  for (size_t i = 0; i < kMaxListed; ++i) LoopBuilder(builder_, 0, false).StepInput(x_);
  EXPECT_LODRT_ERROR(LoopBuilder(builder_, 0, false), "would have 16385 blocks");
}

TEST_F(Limits, TheMessagesOfAFileCountAgainstTheCap) {
  const auto empty_messages = [](char field) {
    std::string bytes(1 << 20, '\0');
    for (size_t i = 0; i < bytes.size(); i += 2) bytes[i] = static_cast<char>(field * 8 + 2);
    return bytes;
  };
  SetFlags({{"cpu_memory_limit_mb", "8"}});
  EXPECT_LODRT_ERROR(ParseProgram(empty_messages(5)), "raise cpu_memory_limit_mb");
  EXPECT_LODRT_ERROR(fluid::Decode(empty_messages(1)), "raise cpu_memory_limit_mb");
  EXPECT_EQ(ParseProgram(SerializeProgram(program_)).program.inputs.size(), 2);
}

// UBSan would report the sum of these costs, each of 2^60.
TEST_F(Limits, TheCostOfAHugeStepDoesNotOverflow) {
  const Shape huge = {1 << 20, 1 << 20};
  const Var weights = builder_.Constant(DType::kFloat64, 1, huge);
  LoopBuilder step(builder_, 0, false);
  Var y = step.StepInput(builder_.AddInput({"huge", {DType::kFloat64, huge, 1}}));
  for (int i = 0; i < 9; ++i) y = step.Emit("linear", {y, weights}, {{"transpose", 0}});
  y = step.Stack(y);
  step.Finish();
  const Settings settings;
  const CompiledOp loop({program_, *program_.ops.back(), Cpu(), settings});
  EXPECT_EQ(loop.row_cost(), int64_t{1} << 40);
}

}  // namespace
}  // namespace lodrt
