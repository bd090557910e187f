#include <fmt/core.h>
#include <gtest/gtest.h>

#include <thread>

#include "api/json_lines.h"

namespace lodrt {
namespace {

// This model has a search, a `while`, a `cond`, tensor arrays and most sequence operators.
TEST(ModelThreads, EightDecodeAsOneDoes) {
  const std::string path = LODRT_SOURCE_DIR "/tests/formats/format_1_decoding/model.lodrt";
  const Model serial(path, "cpu");
  const Model shared(path, "cpu");
  std::vector<std::string> lines(8);
  std::vector<std::string> expected(8);
  for (int i = 0; i < 8; ++i) {
    lines[i] = fmt::format(R"({{"x": [[0.5, -1], [{0}, 0.25]], "ids": [[1, 2], [], [2]], )"
                           R"("v": [0.5, {0}], "n": {0}, "h": [0.5, -0.5]}})",
                           i + 1);
    expected[i] = RunJsonLines(serial, lines[i]);
  }
  std::vector<std::jthread> threads(8);
  for (int i = 0; i < 8; ++i) {
    threads[i] = std::jthread([&, i] {
      for (int run = 0; run < 3; ++run) EXPECT_EQ(RunJsonLines(shared, lines[i]), expected[i]);
    });
  }
}

}  // namespace
}  // namespace lodrt
