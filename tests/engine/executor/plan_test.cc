// What the passes make of a cell, and what a plan costs in memory. The Python suites check values.

#include "engine/executor/plan.h"

#include "engine/executor/executor.h"
#include "engine/executor/plan_run.h"
#include "framework/autodiff/autodiff.h"
#include "framework/ir/loop_builder.h"
#include "framework/ir/op_registry.h"
#include "operators/expr.h"
#include "platform/cpu_features.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

constexpr int64_t kWidth = 8;

enum class Style { kJoined, kConcatenated, kGateByGate, kConcatenatedGateByGate };

// h = sigmoid(first gate) * tanh(second gate), with the gates written in one of four ways.
struct Cell {
  explicit Cell(Style style) {
    x = builder.AddInput({"x", {DType::kFloat32, {kWidth}, 1}});
    LoopBuilder step(builder, 0, false);
    const Expr in(step, step.StepInput(x));
    const Expr h(step, step.Memory(builder.Constant(DType::kFloat32, 0, {kWidth})));
    const auto gates = [&](int64_t width) {
      const auto times = [&](const Expr& rows) {
        return rows.Apply("linear", {Weights({rows.type().width(), width})}, {{"transpose", 0}});
      };
      const bool concatenates =
          style == Style::kConcatenated || style == Style::kConcatenatedGateByGate;
      const Expr sum =
          concatenates ? times(in.Apply("concat", {h}, {{"axis", 0}})) : times(in) + times(h);
      return sum + Expr(step, Weights({width}));
    };
    const Vars parts = style == Style::kJoined || style == Style::kConcatenated
                           ? step.EmitAll("split", {gates(2 * kWidth)},
                                          {{"axis", 0}, {"sizes", Shape{kWidth, kWidth}}})
                           : Vars{gates(kWidth), gates(kWidth)};
    const Expr next = Expr(step, parts[0]).Apply("sigmoid") * Expr(step, parts[1]).Apply("tanh");
    step.UpdateMemory(h, next);
    outputs = step.Stack(next);
    final = step.Final(h);
    step.Finish();
  }

  Var Weights(const Shape& shape) {
    weights.push_back(
        builder.AddState({"w" + std::to_string(weights.size()), {DType::kFloat32, shape}}));
    return weights.back();
  }

  std::shared_ptr<Program> program = std::make_shared<Program>();
  Builder builder{*program};
  Vars weights;
  Var x = kNoVar;
  Var outputs = kNoVar;
  Var final = kNoVar;
};

// The operators at one stage of the plan's last loop.
std::vector<std::string> OpsAt(const Cell& cell, const Vars& fetches, Stage stage) {
  const Plan plan(*cell.program, fetches, false, Cpu(), CurrentSettings());
  std::vector<std::string> types;
  for (const auto& op : plan.program().ops) {
    if (!op->loop) continue;
    types.clear();
    for (const auto& inner : op->loop->ops) {
      if (inner->stage == stage) types.push_back(inner->type());
    }
  }
  return types;
}

class EveryStyle : public ::testing::TestWithParam<Style> {};

TEST_P(EveryStyle, StepIsOneProductAndOneRowProgram) {
  const Cell cell(GetParam());
  EXPECT_THAT(OpsAt(cell, {cell.outputs}, Stage::kBefore), ElementsAre("packed_linear"));
  EXPECT_THAT(OpsAt(cell, {cell.outputs}, Stage::kStep),
              ElementsAre("packed_linear", "row_program"));
}

TEST_P(EveryStyle, GradientStepIsOneRowProgramAndOneProduct) {
  Cell cell(GetParam());
  Vars xs = cell.weights;
  xs.push_back(cell.x);
  const Vars gradients = Gradients(cell.builder, cell.outputs, xs);
  EXPECT_THAT(OpsAt(cell, gradients, Stage::kStep), ElementsAre("row_program", "packed_linear"));
  EXPECT_THAT(OpsAt(cell, gradients, Stage::kAfter), ::testing::Contains("outer_sum"));
}

INSTANTIATE_TEST_SUITE_P(Passes, EveryStyle,
                         ::testing::Values(Style::kJoined, Style::kConcatenated, Style::kGateByGate,
                                           Style::kConcatenatedGateByGate));

TEST(Passes, DropTheInputsHalfOfAProductWhenNothingNeedsIt) {
  Cell cell(Style::kConcatenated);
  const Vars gradients = Gradients(cell.builder, cell.outputs, cell.weights);
  EXPECT_THAT(OpsAt(cell, gradients, Stage::kAfter), UnorderedElementsAre("outer_sum", "sum_rows"));
}

// The pool's requests during one run on a single sequence, with `spare` MiB for it to use.
int64_t RequestsOfRun(Executor& executor, BoundPlan& plan, int64_t length, int64_t spare) {
  const LoDTensor x =
      Cpu().Zeros(DType::kFloat32, {kWidth}, length, LoD::FromLengths({{length}}, length));
  const MemoryPool::Statistics before = HostPool().statistics();
  SetFlags({{"cpu_memory_limit_mb", std::to_string((before.used_bytes >> 20) + 1 + spare)},
            {"num_threads", "1"}});
  const std::shared_ptr<void> restore(nullptr, [](void*) {
    SetFlags({{"cpu_memory_limit_mb", "0"}, {"num_threads", "0"}});
  });
  executor.Run(plan, {x});
  return HostPool().statistics().requests - before.requests;
}

TEST(Plan, LoopNeitherAllocatesNorKeepsHistory) {
  const Cell cell(Style::kJoined);
  Executor executor("cpu", 0);
  const auto final = executor.Prepare(cell.program, {cell.final});
  RequestsOfRun(executor, *final, 3, 1);  // Packs the weights.
  EXPECT_EQ(RequestsOfRun(executor, *final, 200'000, 1), RequestsOfRun(executor, *final, 3, 1));
  EXPECT_LODRT_ERROR(
      RequestsOfRun(executor, *executor.Prepare(cell.program, {cell.outputs}), 200'000, 1),
      "Out of memory");
}

TEST(Plan, FreesTensorsAfterTheirLastUse) {
  Cell cell(Style::kJoined);
  Expr y(cell.builder, cell.x);
  for (int layer = 0; layer < 20; ++layer) {
    y = y.Apply("linear", {cell.Weights({kWidth, kWidth})}, {{"transpose", 0}});
  }
  Executor executor("cpu", 0);
  // Each layer's output takes 1 MiB.
  EXPECT_GE(RequestsOfRun(executor, *executor.Prepare(cell.program, {y}), 32768, 3), 20);
}

TEST(Plan, IsMadeOnceAndNeedsOnlyTheFeedsOfItsFetches) {
  Cell cell(Style::kJoined);
  cell.builder.AddInput({"unused", {DType::kInt64, {}, 1}});
  Executor executor("cpu", 0);
  const auto plan = executor.Prepare(cell.program, {cell.final});
  EXPECT_EQ(executor.Prepare(cell.program, {cell.final}), plan);
  EXPECT_THAT(plan->inputs(), ElementsAre(::testing::Field(&InputSpec::name, "x")));
}

TEST(Plan, RunsPortableKernelsOnTheInstructionsOfItsSimdTarget) {
  const Cell cell(Style::kJoined);
  for (const SimdTarget& target : SimdTargets()) {
    Settings settings = CurrentSettings();
    settings.simd = target.id;
    const Plan plan(*cell.program, {cell.final}, false, Cpu(), settings);
    const VectorIsa isa = PlanRun(plan, CurrentSettings()).context().Share(2).isa;
    EXPECT_EQ(isa == VectorIsa::kAvx512, target.name == "avx512") << target.name;
    EXPECT_EQ(isa == VectorIsa::kAvx2, target.name == "avx2") << target.name;
  }
}

TEST(Registry, EveryOperatorCanRun) {
  for (const auto& [type, def] : AllOps()) {
    if (type == "fp8_linear" || type == "fp8_outer_sum") continue;  // Only a GPU's plans have them.
    const bool has_kernel = def.kernels.rows || def.kernels.values || def.device_kernels[0];
    EXPECT_NE(def.expand != nullptr, has_kernel) << type;
  }
}

}  // namespace
}  // namespace lodrt
