#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "memory/pool.h"
#include "platform/flags.h"

namespace lodrt {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

bool AnotherThreadReuses(int64_t bytes) {
  const std::byte* ours = HostPool().Allocate(bytes).get();
  const std::byte* theirs = nullptr;
  std::thread([&] { theirs = HostPool().Allocate(bytes).get(); }).join();
  return ours == theirs;
}

// Each test needs a host pool that nothing has used, and so a new process.
class ShelvesDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

void Expect(bool holds) { std::_Exit(holds ? 0 : 1); }

TEST_F(ShelvesDeathTest, AThreadKeepsItsOwnBlocks) {
  EXPECT_EXIT(Expect(!AnotherThreadReuses(kMebibyte)), testing::ExitedWithCode(0), "");
}

TEST_F(ShelvesDeathTest, ThreadsShareOnceMuchLiesIdle) {
  EXPECT_EXIT(Expect(AnotherThreadReuses(40 * kMebibyte)), testing::ExitedWithCode(0), "");
}

TEST_F(ShelvesDeathTest, ThreadsShareUnderACap) {
  const auto reuses_under_a_cap = [] {
    SetFlags({{"cpu_memory_limit_mb", "8"}});
    return AnotherThreadReuses(kMebibyte);
  };
  EXPECT_EXIT(Expect(reuses_under_a_cap()), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace lodrt
