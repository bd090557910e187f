// Runs with enough work for the pool's threads, from one caller and from many. Under TSan these
// also show that no two threads race.

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "engine/executor/executor.h"
#include "framework/debug/profile.h"
#include "framework/ir/loop_builder.h"
#include "operators/expr.h"
#include "platform/flags.h"
#include "platform/thread_pool.h"

namespace lodrt {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr int64_t kWidth = 48;
constexpr int64_t kWords = 50;
constexpr int64_t kSentences = 24;

// An embedding, a gated cell in each direction, attention over their states, and a step of SGD.
struct Encoder {
  Encoder() {
    const Var words = builder.AddInput({"words", {DType::kInt64, {}, 1}});
    const Var rows = builder.Emit("embedding", {Weights({kWords, kWidth}), words});
    const Expr states = Direction(rows, false) + Direction(rows, true);
    const Expr query = Pool(states).Apply("tanh").Apply("sequence_expand", {states});
    encoded = Pool((query * states).Apply("sigmoid") * states);

    const Vars gradients = Gradients(builder, encoded, weights, {.allow_sparse = true});
    const Var rate = builder.Constant(DType::kFloat64, 1e-4);
    const Var scale = builder.Constant(DType::kFloat64, 1);
    for (size_t i = 0; i < weights.size(); ++i)
      updates.push_back(builder.Emit("sgd", {weights[i], gradients[i], rate, scale}));
  }

  Var Weights(const Shape& shape) {
    return weights.emplace_back(
        builder.AddState({.name = std::to_string(weights.size()),
                          .type = {DType::kFloat32, shape},
                          .initializer = {Initializer::Kind::kUniform, -0.2, 0.2}}));
  }

  Expr Direction(Var rows, bool reverse) {
    LoopBuilder step(builder, 0, reverse);
    const Expr x(step, step.StepInput(rows));
    const Expr h(step, step.Memory(builder.Constant(DType::kFloat32, 0, {kWidth})));
    const auto gate = [&] {
      return x.Apply("concat", {h}, {{"axis", 0}})
          .Apply("linear", {Weights({2 * kWidth, kWidth})}, {{"transpose", 0}});
    };
    const Expr next = gate().Apply("sigmoid") * gate().Apply("tanh");
    step.UpdateMemory(h, next);
    const Var states = step.Stack(next);
    step.Finish();
    return {builder, states};
  }

  static Expr Pool(const Expr& x) {
    return x.Apply("sequence_pool", {}, {{"kind", "sum"}, {"level", 0}});
  }

  std::shared_ptr<Program> program = std::make_shared<Program>();
  Builder builder{*program};
  Vars weights;
  Var encoded = kNoVar;
  Vars updates;
};

LoDTensor Batch(int64_t seed) {
  Offsets offsets = {0};
  for (int64_t i = 0; i < kSentences; ++i) offsets.push_back(offsets.back() + (7 * i + seed) % 19);
  const int64_t rows = offsets.back();
  LoDTensor words = LoDTensor::OnHost(DType::kInt64, {}, rows, LoD().With(std::move(offsets)));
  for (int64_t i = 0; i < rows; ++i) words.data<int64_t>()[i] = (i * i + seed) % kWords;
  return words;
}

std::vector<float> Floats(const Value& value) {
  const auto& tensor = std::get<LoDTensor>(value);
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

class Threads : public testing::Test {
 protected:
  ~Threads() override {
    SetFlags({{"num_threads", "0"}, {"cpu_deterministic", "false"}, {"cpu_memory_limit_mb", "0"}});
  }

  static void Use(int threads) { SetFlags({{"num_threads", std::to_string(threads)}}); }

  std::vector<float> Encode(Executor& executor, int64_t seed) const {
    return Floats(
        executor.Run(*executor.Prepare(model_.program, {model_.encoded}), {Batch(seed)})[0]);
  }

  void Train(Executor& executor, int64_t seed) const {
    executor.Run(*executor.Prepare(model_.program, model_.updates), {Batch(seed)});
  }

  // All weights, end to end, after a few steps.
  std::vector<float> Trained(int threads) const {
    Use(threads);
    Executor executor("cpu", /*seed=*/1);
    for (int step = 0; step < 2; ++step) Train(executor, step);
    std::vector<float> all;
    for (const auto& [name, weight] : executor.state().Read(model_.program->states))
      std::ranges::copy(Floats(weight), std::back_inserter(all));
    return all;
  }

  const Encoder model_;
};

TEST_F(Threads, ShareATrainingStepAndAgreeWithOne) {
  const std::vector<float> alone = Trained(1);
  const std::vector<float> shared = Trained(4);
  EXPECT_THAT(shared, Pointwise(FloatNear(1e-5F), alone));
  EXPECT_NE(shared, alone) << "Threads add their own parts first, so the work was not shared.";
  EXPECT_EQ(Trained(4), shared);
}

TEST_F(Threads, TrainToTheSameBitsWhenDeterministic) {
  SetFlags({{"cpu_deterministic", "true"}});
  EXPECT_EQ(Trained(3), Trained(1));
}

TEST_F(Threads, OfAnotherRuntimeTrainAsOursDo) {
  static std::atomic<int> teams = 0;
  const std::vector<float> expected = Trained(4);
  const BorrowedThreads borrowed([](void (*member)(void*), void* data, unsigned threads, unsigned) {
    ++teams;
    std::vector<std::jthread> others(threads - 1);
    for (std::jthread& thread : others) thread = std::jthread(member, data);
    member(data);
  });
  EXPECT_EQ(Trained(4), expected);
  EXPECT_GT(teams, 0);
}

TEST_F(Threads, EightCallersShareAnExecutorThePoolACapAndAProfile) {
  Use(1);
  Executor serial("cpu", /*seed=*/1);
  std::vector<std::vector<float>> expected(8);
  for (int i = 0; i < 8; ++i) expected[i] = Encode(serial, i);

  Use(4);
  SetFlags({{"cpu_memory_limit_mb", "256"}});
  const auto profile = std::make_shared<Profile>();
  Profile::Start(profile);
  Executor shared("cpu", /*seed=*/1);  // They also race to plan, to initialise and to pack.
  std::vector<std::jthread> callers(8);
  for (int i = 0; i < 8; ++i) {
    callers[i] = std::jthread([&, i] {
      for (int run = 0; run < 2; ++run) EXPECT_EQ(Encode(shared, i), expected[i]);
    });
  }
  callers.clear();
  Profile::Stop(profile);
  EXPECT_THAT(profile->Table(), testing::HasSubstr("16 runs"));
}

TEST_F(Threads, ThatPredictDuringTrainingSeeWholeUpdates) {
  constexpr int kSteps = 3;
  Use(2);
  Executor serial("cpu", /*seed=*/1);
  std::vector<std::vector<float>> stages = {Encode(serial, 0)};
  for (int step = 0; step < kSteps; ++step) {
    Train(serial, step);
    stages.push_back(Encode(serial, 0));
  }
  ASSERT_NE(stages[0], stages[1]);

  Executor shared("cpu", /*seed=*/1);
  std::vector<std::jthread> readers(2);
  for (std::jthread& reader : readers) {
    reader = std::jthread([&](const std::stop_token& done) {
      do {
        EXPECT_THAT(stages, testing::Contains(Encode(shared, 0)));
        shared.state().ReadAll();
      } while (!done.stop_requested());
    });
  }
  for (int step = 0; step < kSteps; ++step) Train(shared, step);
  readers.clear();
  EXPECT_EQ(Encode(shared, 0), stages.back());
}

}  // namespace
}  // namespace lodrt
