#include <unistd.h>

#include <atomic>
#include <climits>
#include <fstream>
#include <thread>
#include <vector>

#include "platform/cpu_features.h"
#include "platform/flags.h"
#include "platform/thread_pool.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceFromManyCallersAndFromTasks) {
  std::vector<std::atomic<int>> runs(4 * 5 * 7);
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int round = 0; round < 20; ++round) {
        RunTasks(5, 3,
                 [&](int i) { RunTasks(7, 3, [&](int j) { ++runs[(caller * 5 + i) * 7 + j]; }); });
      }
    });
  }
  callers.clear();
  for (const auto& count : runs) EXPECT_EQ(count, 20);
}

TEST(ThreadPool, RethrowsTheErrorOfTheLowestTask) {
  const auto task = [](int i) { LODRT_REQUIRE(i < 3, "task {} failed", i); };
  for (const int threads : {1, 4}) EXPECT_LODRT_ERROR(RunTasks(8, threads, task), "task 3 failed");
}

TEST(Cores, TheTightestQuotaOfAGroupOrItsParentsIsRoundedUp) {
  const std::filesystem::path root = testing::TempDir() + "lodrt_quota_" + std::to_string(getpid());
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  EXPECT_EQ(QuotaCores(root), INT_MAX);

  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(QuotaCores(root), INT_MAX);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(QuotaCores(root), 3);

  write("proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/unmounted\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(QuotaCores(root), INT_MAX);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(QuotaCores(root), 1);

  write("proc/self/cgroup", "2:cpuacct,cpu:/\n");
  write("sys/fs/cgroup/cpuset/tasks", "");
  EXPECT_EQ(QuotaCores(root), 1);
  std::filesystem::remove_all(root);
}

TEST(Flags, OneRefusedValueChangesNothing) {
  const int threads = CurrentSettings().threads;
  EXPECT_LODRT_ERROR(SetFlags({{"num_threads", "77"}, {"simd", "mmx"}}), "simd cannot be \"mmx\"");
  EXPECT_EQ(CurrentSettings().threads, threads);
}

TEST(Flags, EveryTargetOfThisCpuCanBeChosen) {
  EXPECT_EQ(SimdTargets().back().name, "portable");
  for (const SimdTarget& target : SimdTargets()) {
    SetFlags({{"FLAGS_simd", target.name}});
    EXPECT_EQ(CurrentSettings().simd, target.id);
  }
  SetFlags({{"simd", "auto"}});
  EXPECT_EQ(CurrentSettings().simd, SimdTargets().front().id);
}

}  // namespace
}  // namespace lodrt
