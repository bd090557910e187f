#include "api/function.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "framework/ir/builder.h"
#include "tests/cuda_emulation/gpu.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

using ::testing::ElementsAre;

// y = (x * x) @ w, for rows of two numbers. CTest runs "cuda" on the emulated GPU.
class FunctionTest : public ::testing::TestWithParam<const char*> {
 protected:
  FunctionTest() {
    Program program;
    Builder builder(program);
    const Var x = builder.AddInput({"x", {DType::kFloat32, {2}, 0}});
    const Var w = builder.AddState({"w", {DType::kFloat32, {2, 1}}});
    const Var y =
        builder.Emit("linear", {builder.Emit("mul", {x, x}), w}, {{"transpose", int64_t{0}}});
    function_.emplace(program, Vars{x, w}, Vars{y}, Vars{x, w}, std::vector<size_t>{0}, true,
                      device_);
  }

  LoDTensor Make(const std::vector<float>& values, Shape shape, int64_t rows) const {
    const LoDTensor host = LoDTensor::OnHost(DType::kFloat32, std::move(shape), rows);
    std::ranges::copy(values, host.data<float>());
    return device_.FromHost(host);
  }

  std::vector<float> Read(const LoDTensor& tensor) const {
    const LoDTensor host = device_.ToHost(tensor);
    return {host.data<float>(), host.data<float>() + host.size()};
  }

  const Device& device_ = FindDevice(GetParam());
  std::optional<Function> function_;
};

TEST_P(FunctionTest, EachCallKeepsItsOwnValuesForItsGradients) {
  const auto first =
      function_->Forward({{Make({1, 2}, {2}, 1)}, {Make({3, 4}, {2, 1}, kRowless)}}, {});
  const auto second =
      function_->Forward({{Make({1, 0, 0, 3}, {2}, 2)}, {Make({5, 6}, {2, 1}, kRowless)}}, {});
  EXPECT_THAT(Read(first.outputs[0].rows), ElementsAre(19));
  EXPECT_THAT(Read(second.outputs[0].rows), ElementsAre(5, 54));

  for (const float seed : {1.0F, 10.0F}) {
    const auto gradients = function_->Backward(first.saved, {Make({seed}, {1}, 1)}, {});
    EXPECT_THAT(Read(gradients[0].value()), ElementsAre(6 * seed, 16 * seed));
    EXPECT_THAT(Read(gradients[1].value()), ElementsAre(seed, 4 * seed));
  }
  EXPECT_LODRT_ERROR(function_->Backward(second.saved, {Make({1}, {1}, 1)}, {}),
                     "size of that output");
}

TEST_P(FunctionTest, ALayoutGathersItsRowsAndFillsItsGapsWithZeros) {
  const RunContext context{device_, 1, 1};
  const LoDTensor theirs = Make({1, 2, 3, 4, 5, 6}, {}, 6);
  const Layout padded = Layout::Spaced(6, Offsets{1, 0, 2}, Offsets{0, 1, 2}, 3);
  const LoDTensor ours = padded.Gather(context, theirs);
  EXPECT_THAT(Read(ours), ElementsAre(1, 3, 6));
  EXPECT_THAT(Read(padded.Scatter(context, ours)), ElementsAre(1, 0, 3, 0, 0, 6));

  const Layout packed = Layout::Packed(6, Offsets{3, 2, 1}, Offsets{2, 0, 1});
  EXPECT_THAT(packed.lod()[0], ElementsAre(0, 1, 4, 6));
  EXPECT_THAT(Read(packed.Gather(context, theirs)), ElementsAre(3, 1, 4, 6, 2, 5));

  const Layout jagged = Layout::Spaced(6, Offsets{2, 0, 4}, Offsets{0, 2, 2}, 1);
  EXPECT_EQ(jagged.Gather(context, theirs).data(), theirs.data());
  EXPECT_LODRT_ERROR(Layout::Spaced(6, Offsets{2, 2}, Offsets{0, 1}, 1), "Sequence 1 overlaps");
  EXPECT_LODRT_ERROR(Layout::Packed(6, Offsets{2, 4}, {}), "do not describe its 6 rows");
}

INSTANTIATE_TEST_SUITE_P(Cpu, FunctionTest, ::testing::Values("cpu"));
INSTANTIATE_TEST_SUITE_P(Emulated, FunctionTest, ::testing::Values("cuda"));

using FunctionStreamTest = FunctionTest;

// The emulation refuses any work that is not ordered behind what other streams hold.
TEST_P(FunctionStreamTest, ACallRunsOnTheCallersStreamAndTheNextRunOnOurOwn) {
  const auto* counters = static_cast<const EmulationCounters*>(
      dlsym(dlopen("liblodrt_cuda.so", RTLD_NOW | RTLD_NOLOAD), "lodrt_emulation_counters"));
  ASSERT_NE(counters, nullptr);
  const std::vector<Function::Tensor> arguments = {{Make({1, 2}, {2}, 1)},
                                                   {Make({3, 4}, {2, 1}, kRowless)}};
  const EmulationCounters before = *counters;
  const auto results = function_->Forward(arguments, {.stream = 0});
  const int64_t on_callers = counters->on_default_stream;
  EXPECT_GT(counters->launches, before.launches);
  EXPECT_GE(on_callers - before.on_default_stream, counters->launches - before.launches);

  {
    const auto lock = device_.BeginRun();
    EXPECT_THAT(Read(results.outputs[0].rows), ElementsAre(19));
    EXPECT_EQ(counters->on_default_stream, on_callers);
  }
  EXPECT_LODRT_ERROR(function_->Forward(arguments, {.gpu = 1}), "Set the flag selected_gpus to 1");
}

INSTANTIATE_TEST_SUITE_P(Emulated, FunctionStreamTest, ::testing::Values("cuda"));

}  // namespace
}  // namespace lodrt
