// For each pass, a program in which only that pass brings about a certain effect. So a pass that is
// removed, or that no longer matches, fails here.

#include "engine/pipeline.h"

#include <cmath>
#include <map>

#include "engine/executor/executor.h"
#include "framework/autodiff/autodiff.h"
#include "framework/files/program_proto.h"
#include "framework/ir/loop_builder.h"
#include "framework/ir/product.h"
#include "framework/ir/usage.h"
#include "operators/expr.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

using ::testing::HasSubstr;

// Every plan that any C++ test makes is verified after each pass.
class Verifying : public ::testing::Environment {
  void SetUp() override { VerifyPasses(true); }
};
const auto* const kVerifying = ::testing::AddGlobalTestEnvironment(new Verifying);

class PassOff {
 public:
  explicit PassOff(const std::string& name) { DisablePasses({name}); }
  ~PassOff() { DisablePasses({}); }
};

constexpr int64_t kWidth = 16;

// A program over the sequences x, and the formulas to write one.
struct Scene {
  using Cell = std::function<Expr(const Expr& x, const Expr& h)>;

  Expr Input(const std::string& name, VarType type) {
    return {builder, builder.AddInput({name, std::move(type)})};
  }

  Var Weights(const Shape& shape) {
    return weights.emplace_back(
        builder.AddState({.name = "w" + std::to_string(weights.size()),
                          .type = {DType::kFloat32, shape},
                          .initializer = {Initializer::Kind::kUniform, -0.5, 0.5}}));
  }

  Expr Times(const Expr& rows, int64_t width = kWidth) {
    return rows.Apply("linear", {Weights({rows.type().width(), width})}, {{"transpose", 0}});
  }

  Expr Fp8(const Expr& value) {
    return value.Apply("fp8_cast", {value.Constant(1)}, {{"format", "e4m3"}});
  }

  Expr TimesInFp8(const Expr& rows) {
    const Expr matrix = Fp8({builder, Weights({rows.type().width(), kWidth})});
    return Fp8(rows).Apply("linear", {matrix}, {{"transpose", 0}});
  }

  // All the states of a loop whose next state is cell(x, h).
  Var Recur(const Cell& cell) {
    LoopBuilder step(builder, 0, false);
    const Expr in(step, step.StepInput(x));
    const Expr h(step, step.Memory(builder.Constant(DType::kFloat32, 0.25, {kWidth})));
    const Expr next = cell(in, h);
    step.UpdateMemory(h, next);
    const Var states = step.Stack(next);
    step.Finish();
    return states;
  }

  Vars GradientsOf(Var y) {
    Vars xs = weights;
    xs.push_back(x);
    return Gradients(builder, y, xs);
  }

  std::shared_ptr<Program> program = std::make_shared<Program>();
  Builder builder{*program};
  Expr x = Input("x", {DType::kFloat32, {kWidth}, 1});
  Vars weights;
};

Expr Concat(const Expr& first, Vars others) {
  return first.Apply("concat", std::move(others), {{"axis", 0}});
}

Expr Tanh(const Expr& x) { return x.Apply("tanh"); }

// The programs.

Vars Comparison(Scene& s) {
  const Expr less = s.x.Apply("is_less", {Tanh(s.x)}).Apply("cast", {}, {{"dtype", "bool"}});
  return {less.Apply("cast", {}, {{"dtype", "float32"}}) * s.x};
}

Vars Spread(Scene& s) {
  return {s.x.Sum(0).Apply("broadcast_to", {}, {{"shape", Shape{kWidth}}}) * s.x};
}

Vars SumCell(Scene& s) {
  return {s.Recur([&](const Expr& x, const Expr& h) {
    return Tanh(x.Apply("add", {s.Times(h)}).Apply("add", {s.Weights({kWidth})}));
  })};
}

Vars ConcatCell(Scene& s) {
  return {s.Recur([&](const Expr& x, const Expr& h) { return Tanh(s.Times(Concat(x, {h}))); })};
}

Vars InterleavedCell(Scene& s) {
  return {s.Recur([&](const Expr& x, const Expr& h) {
    return Tanh(s.Times(Concat(h, {x, Tanh(h)})));
  })};
}

Vars GateByGateCell(Scene& s) {
  return {s.Recur(
      [&](const Expr& x, const Expr& h) { return Tanh(s.Times(h)) * Tanh(s.Times(h)) + x; })};
}

Vars GradientOfGates(Scene& s) {
  return s.GradientsOf(s.Recur([&](const Expr& x, const Expr& h) {
    const Expr both = Concat(x, {h});
    return Tanh(s.Times(both)) * Tanh(s.Times(both));
  }));
}

// The gradient needs both h and tanh(h).
Vars GradientOfTanh(Scene& s) {
  return s.GradientsOf(
      s.Recur([&](const Expr& x, const Expr& h) { return s.Times(Tanh(h) * h) + x; }));
}

// A state of 64 lines of 16, which an outer product updates.
Vars MatrixCell(Scene& s) {
  const Expr wide = s.Times(s.x, 64).Apply("reshape", {}, {{"shape", Shape{64, 1}}});
  LoopBuilder step(s.builder, 0, false);
  const Expr column(step, step.StepInput(wide));
  const Expr line(step, step.StepInput(s.x));
  const Expr state(step, step.Memory(s.builder.Constant(DType::kFloat32, 0.25, {64, kWidth})));
  const Expr next = Tanh(state + column * line);
  step.UpdateMemory(state, next);
  const Var outputs = step.Stack((next * line).Sum(1));
  step.Finish();
  return {outputs};
}

Vars GradientOfMatrixCell(Scene& s) {
  const Expr y(s.builder, MatrixCell(s)[0]);
  return s.GradientsOf(y * y);
}

Vars Fp8Cell(Scene& s) {
  return {
      s.Recur([&](const Expr& x, const Expr& h) { return Tanh(s.TimesInFp8(Concat(x, {h}))); })};
}

template <int64_t kTableRows>
Vars Lookup(Scene& s) {
  const Expr table(s.builder, s.Weights({kTableRows, 2}));
  return {s.Times(table.Apply("embedding", {s.Input("ids", {DType::kInt64, {}, 1})}), 256)};
}

Vars Attention(Scene& s) {
  const Expr query = s.Input("query", {DType::kFloat32, {kWidth}, 0});
  const Expr scores = Tanh(s.x + query.Apply("sequence_expand", {s.x}));
  return {scores.Apply("sequence_pool", {}, {{"kind", "sum"}, {"level", 0}})};
}

Vars ScaledConvolution(Scene& s) {
  const Expr y = s.x.Apply("sequence_conv", {s.Weights({2, kWidth, kWidth}), s.Weights({kWidth})},
                           {{"sizes", Shape{2}},
                            {"strides", Shape{1}},
                            {"dilations", Shape{1}},
                            {"padding", Shape{1, 0}},
                            {"level", 0},
                            {"groups", 1},
                            {"transposed", 0}});
  return {Tanh(y.Apply("mul", {s.Weights({kWidth})}))};
}

// The effects.

int Count(const Graph& graph, const std::function<bool(const Op&)>& holds) {
  int count = 0;
  ForEachOp(graph.program.ops, [&](const Op& op) { count += holds(op) ? 1 : 0; });
  return count;
}

bool IsAt(const Graph& graph, const Op& op, Stage stage) {
  return graph.program.InStep(op.outputs[0]) && op.stage == stage;
}

// Fused or not, in the whole graph or at one stage.
int CountOf(const Graph& graph, std::string_view type, std::optional<Stage> stage = {}) {
  int count = 0;
  ForEachOp(graph.program.ops, [&](const Op& op) {
    if (!stage || IsAt(graph, op, *stage))
      count += static_cast<int>(std::ranges::count(PartsOf(op), FindOp(type).type, &Origin::type));
  });
  return count;
}

int LinearsAt(const Graph& graph, Stage stage) {
  return Count(graph, [&](const Op& op) {
    return op.def->product && op.def->product->form == Product::Form::kLinear &&
           IsAt(graph, op, stage);
  });
}

bool HasProduct(const Graph& graph, const std::function<bool(const Product&)>& holds) {
  return Count(graph, [&](const Op& op) {
           const std::optional<Product> product = AsProduct(graph.program, op);
           return product && holds(*product);
         }) > 0;
}

bool HasNoCast(const Graph& g) { return CountOf(g, "cast") == 0; }
bool HasNoBroadcast(const Graph& g) { return CountOf(g, "broadcast_to") == 0; }
bool ComputesTanhTwice(const Graph& g) { return CountOf(g, "tanh") == 2; }
bool HoistsAProduct(const Graph& g) { return LinearsAt(g, Stage::kBefore) == 1; }
bool SinksAProduct(const Graph& g) { return LinearsAt(g, Stage::kAfter) == 1; }
bool StepHasOneProduct(const Graph& g) { return LinearsAt(g, Stage::kStep) == 1; }
bool HoistsTheBias(const Graph& g) { return CountOf(g, "add", Stage::kBefore) == 1; }
bool HasAddend(const Graph& g) { return HasProduct(g, &Product::has_addend); }

bool MultipliesTheTable(const Graph& g) {
  return HasProduct(g, [&](const Product& p) { return !g.program.Type(p.x).has_rows(); });
}

template <Product::Format kFormat>
bool HasFormat(const Graph& g) {
  return HasProduct(g, [](const Product& p) { return p.kind.format == kFormat; });
}

bool HoistsAProductOfCodes(const Graph& g) { return CountOf(g, "fp8_linear", Stage::kBefore) == 1; }

bool SharesById(const Graph& g) {
  return HasProduct(g, [](const Product& p) { return p.kind.sharing == Product::Sharing::kById; });
}

bool HasSequenceProgram(const Graph& g) {
  return Count(g, [](const Op& op) { return op.Is("sequence_program"); }) == 1;
}

bool HasRowProgram(const Graph& g) {
  return Count(g, [](const Op& op) { return op.Is("row_program"); }) > 0;
}

bool HasLoop(const Graph& g, const std::function<bool(const Loop&)>& holds) {
  return Count(g, [&](const Op& op) { return op.loop && holds(*op.loop); }) == 1;
}

bool ScalesTheWeights(const Graph& g) { return CountOf(g, "mul") == 2; }  // And the bias.
bool PacksFilters(const Graph& g) { return CountOf(g, "pack_filters") == 1; }

bool HasEpilogue(const Graph& g) {
  return Count(g, [](const Op& op) { return op.Is("sequence_conv_program"); }) == 1;
}

bool ReadsTapes(const Graph& g) {
  return HasLoop(g, [](const Loop& loop) {
    return loop.schedule.tape_role == LoopSchedule::TapeRole::kReads;
  });
}

bool Replays(const Graph& g) {
  return HasLoop(g, [](const Loop& loop) { return loop.schedule.replayed != nullptr; });
}

bool HasLongLines(const Graph& g) {
  return HasLoop(g, [&](const Loop& loop) {
    return g.program.Type(loop.memories[0].inner).shape == Shape{kWidth, 64};
  });
}

struct Case {
  Vars (*build)(Scene&);
  bool (*effect)(const Graph&);
  PipelineOptions options = {};
};

const PipelineOptions kGpu = {.device = DeviceKind::kCuda};
const PipelineOptions kFp8Gpu = {.device = DeviceKind::kCuda, .has_fp8_units = true};

const std::map<std::string, Case> kCases = {
    {"keep_masks", {Comparison, HasNoCast}},
    {"recompute_saved", {GradientOfTanh, ComputesTanhTwice}},
    {"skip_broadcasts", {Spread, HasNoBroadcast}},
    {"order_axes", {MatrixCell, HasLongLines}},
    {"duplicate_loops", {GradientOfMatrixCell, Replays}},
    {"split_fp8_casts", {Fp8Cell, HoistsAProduct}},
    {"split_fp8_products", {Fp8Cell, HoistsAProductOfCodes, kFp8Gpu}},
    {"multiply_fp8_codes", {Fp8Cell, HasFormat<Product::Format::kFp8>, kFp8Gpu}},
    {"merge_sums", {GradientOfGates, SinksAProduct}},
    {"split_products", {ConcatCell, HoistsAProduct}},
    {"merge_split_sums", {InterleavedCell, StepHasOneProduct}},
    {"regroup_sums_into_addends", {SumCell, HasAddend}},
    {"regroup_sums", {SumCell, HoistsTheBias, kGpu}},
    {"merge_siblings", {GateByGateCell, StepHasOneProduct}},
    {"tabulate_products", {Lookup<3>, MultipliesTheTable}},
    {"fold_scales", {ScaledConvolution, ScalesTheWeights}},
    {"pack_products", {SumCell, HasFormat<Product::Format::kPacked>}},
    {"share_products_by_id", {Lookup<4096>, SharesById}},
    {"pack_convolutions", {ScaledConvolution, PacksFilters}},
    {"hoist_and_sink", {ConcatCell, HoistsAProduct}},
    {"replay", {GradientOfMatrixCell, Replays}},
    {"fuse_sequences", {Attention, HasSequenceProgram}},
    {"fuse_rows_for_cpu", {SumCell, HasRowProgram}},
    {"fuse_rows_for_gpu", {SumCell, HasRowProgram, kGpu}},
    {"fuse_epilogues", {ScaledConvolution, HasEpilogue}},
    {"tape", {GradientOfTanh, ReadsTapes}},
};

// All elements of the fetches on the CPU, for one made-up batch.
std::vector<float> Results(const Scene& scene, const Vars& fetches) {
  Executor executor("cpu", 0);
  const auto plan = executor.Prepare(scene.program, fetches);
  const LoD lod = LoD::FromLengths({{4, 0, 3}}, 7);
  std::vector<LoDTensor> feeds;
  for (const InputSpec& input : plan->inputs()) {
    const VarType& type = input.type;
    const LoDTensor& feed =
        feeds.emplace_back(type.depth == 0 ? LoDTensor::OnHost(type.dtype, type.shape, 3)
                                           : LoDTensor::OnHost(type.dtype, type.shape, 7, lod));
    for (int64_t i = 0; i < feed.size(); ++i) {
      if (type.dtype == DType::kInt64) {
        feed.data<int64_t>()[i] = i % 3;
      } else {
        feed.data<float>()[i] = std::sin(static_cast<float>(i + 1));
      }
    }
  }
  std::vector<float> elements;
  for (const Value& result : executor.Run(*plan, feeds)) {
    const auto& tensor = std::get<LoDTensor>(result);
    elements.insert(elements.end(), tensor.data<float>(), tensor.data<float>() + tensor.size());
  }
  return elements;
}

class EveryPass : public ::testing::TestWithParam<std::string> {};

TEST_P(EveryPass, HasAnEffectThatNoOtherHas) {
  ASSERT_TRUE(kCases.contains(GetParam())) << "Give the new pass a case.";
  const auto& [build, effect, options] = kCases.at(GetParam());
  Scene scene;
  const Vars fetches = build(scene);
  const Graph with = RunPipeline(*scene.program, fetches, options);
  EXPECT_TRUE(effect(with)) << with.program.ToString();

  const PassOff off(GetParam());
  const Graph without = RunPipeline(*scene.program, fetches, options);
  EXPECT_FALSE(effect(without)) << without.program.ToString();
}

TEST_P(EveryPass, IsNeededByNoOtherForTheRightResults) {
  for (const auto build : {GradientOfGates, GradientOfTanh, GradientOfMatrixCell, Attention,
                           Lookup<4096>, ScaledConvolution}) {
    Scene scene;
    const Vars fetches = build(scene);
    const std::vector<float> with = Results(scene, fetches);
    const PassOff off(GetParam());
    EXPECT_THAT(Results(scene, fetches), ::testing::Pointwise(::testing::FloatNear(1e-3F), with));
  }
}

INSTANTIATE_TEST_SUITE_P(Pipeline, EveryPass, ::testing::ValuesIn(PassNames()),
                         [](const auto& test) { return test.param; });

TEST(Pipeline, HasEveryPassThatHasACase) {
  for (const auto& [name, test] : kCases) EXPECT_THAT(PassNames(), ::testing::Contains(name));
}

TEST(Pipeline, RefusesToDisableAnUnknownPass) {
  EXPECT_LODRT_ERROR(DisablePasses({"fuse_columns"}), "There is no pass \"fuse_columns\"");
}

TEST(Pipeline, LeavesNoDeadOperators) {
  Scene scene;
  const Graph graph = RunPipeline(*scene.program, Lookup<4096>(scene), {});
  const Usage usage(graph.program, graph.results);
  EXPECT_EQ(Count(graph, [&](const Op& op) { return !usage.IsLive(op); }), 0);
}

TEST(Pipeline, NamesThePassThatSpoilsAGraph) {
  Scene scene;
  const auto spoil = [](Graph& graph) { std::ranges::reverse(graph.program.ops); };
  EXPECT_LODRT_ERROR(RunPipeline(*scene.program, Spread(scene), {.rewrite = spoil}),
                     "The pass callers_rewrite left an invalid graph");
}

TEST(Pipeline, LogsTheGraphAfterEachPassThatChangedIt) {
  Scene scene;
  const Vars fetches = SumCell(scene);
  SetFlags({{"v", "3"}});
  ::testing::internal::CaptureStderr();
  RunPipeline(*scene.program, fetches, {});
  const std::string log = ::testing::internal::GetCapturedStderr();
  SetFlags({{"v", "0"}});
  EXPECT_THAT(log, HasSubstr("After pack_products:\ninput x"));
  EXPECT_THAT(log, HasSubstr("After tape: no change"));
}

TEST(Pipeline, PairsALoopWithItsGradientInALoadedProgram) {
  Scene scene;
  const Var gradient = GradientOfTanh(scene).back();
  const ParsedProgram loaded = ParseProgram(SerializeProgram(*scene.program, {{"g", gradient}}));
  const Graph graph = RunPipeline(loaded.program, {loaded.outputs[0].var}, {});
  EXPECT_TRUE(ReadsTapes(graph));
  EXPECT_TRUE(ComputesTanhTwice(graph));
}

TEST(FuseRows, CountsOnlyTheValuesThatEnterOrLeaveAProgram) {
  Scene scene;
  Expr y = scene.x;
  for (int i = 0; i < 300; ++i) y = Tanh(y);
  EXPECT_EQ(RunPipeline(*scene.program, {y}, {}).program.ops.size(), 1);
}

TEST(FuseRows, ReachesIntoASequenceProgram) {
  Scene scene;
  const Graph graph = RunPipeline(*scene.program, Attention(scene), {});
  EXPECT_TRUE(HasRowProgram(*graph.program.ops.back()->fused->inner_graph()));
}

}  // namespace
}  // namespace lodrt
