#include "operators/primitives/segmented_reduce.h"

#include <gmock/gmock.h>

#include "tests/operators/primitives/tuple_kernels.h"

namespace lodrt {
namespace {

using ::testing::ElementsAre;
using Result = std::pair<float, int64_t>;

// CTest runs "cuda" on the emulated GPU.
class TupleReduce : public ::testing::TestWithParam<const char*> {
 protected:
  template <typename Op>
  static std::vector<Result> Reduce(const std::vector<float>& values, const Offsets& offsets,
                                    kernels::Pair init) {
    const Device& device = FindDevice(GetParam());
    const Buffer in = device.Upload(std::as_bytes(std::span(values)));
    const LoDTensor out =
        device.Empty(DType::kBool, {sizeof(kernels::Pair)}, std::ssize(offsets) - 1);
    SegmentedReduce({device, 2, 2}, offsets, 1,
                    kernels::ValueAndRow<Op>{out.data<kernels::Pair>(),
                                             reinterpret_cast<const float*>(in.get()), init});
    const LoDTensor host = device.ToHost(out);
    std::vector<Result> results;
    for (const auto& pair : std::span(host.data<kernels::Pair>(), host.rows()))
      results.emplace_back(pair.first, pair.rest.first);
    return results;
  }
};

TEST_P(TupleReduce, ComponentsAreReducedSeparately) {
  const std::vector<float> values = {9, 3, 5};
  EXPECT_THAT(Reduce<reduce::elementwise_minimum>(values, {0, 2, 2, 3}, {4, {100}}),
              ElementsAre(Result{3, 0}, Result{4, 100}, Result{4, 2}));
  EXPECT_THAT(Reduce<reduce::elementwise_maximum>(values, {0, 2, 2, 3}, {6, {-1}}),
              ElementsAre(Result{9, 1}, Result{6, -1}, Result{6, 2}));
}

TEST_P(TupleReduce, InitEntersOnceHoweverManyPassesASegmentTakes) {
  constexpr int64_t kLong = 256 * 256 + 1;  // Three passes on the CPU, and four on a GPU.
  EXPECT_THAT(
      Reduce<reduce::plus>(std::vector<float>(kLong + 1, 1), {0, 0, kLong, kLong + 1}, {10, {7}}),
      ElementsAre(Result{10, 7}, Result{10 + kLong, 7 + kLong * (kLong - 1) / 2},
                  Result{11, 7 + kLong}));
}

INSTANTIATE_TEST_SUITE_P(Cpu, TupleReduce, ::testing::Values("cpu"));
INSTANTIATE_TEST_SUITE_P(Emulated, TupleReduce, ::testing::Values("cuda"));

TEST(Pieces, CutEachSegmentFromItsOwnStart) {
  const Pieces pieces(Offsets{0, 3, 3, 603}, 256);
  EXPECT_THAT(pieces.rows, ElementsAre(0, 3, 259, 515, 603));
  EXPECT_THAT(pieces.of_segment, ElementsAre(0, 1, 1, 4));
}

}  // namespace
}  // namespace lodrt
