#include <atomic>
#include <thread>
#include <vector>

#include "platform/thread_pool.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

thread_local bool is_lent = false;

// As an OpenMP runtime does it: the caller is a member too, and waits for the others.
void StartTeam(void (*member)(void*), void* data, unsigned threads, unsigned /*flags*/) {
  std::vector<std::jthread> others;
  for (unsigned i = 1; i < threads; ++i) {
    others.emplace_back([=] {
      is_lent = true;
      member(data);
    });
  }
  member(data);
}

// Each task waits for the other, so one of them has to run on another thread.
int CountLentTasks() {
  std::atomic<int> started = 0;
  std::atomic<int> lent = 0;
  RunTasks(2, 2, [&](int) {
    for (++started; started < 2;) std::this_thread::yield();
    lent += is_lent ? 1 : 0;
  });
  return lent;
}

TEST(BorrowedThreads, TakeThePoolsPlaceWhileTheyAreLent) {
  {
    const BorrowedThreads borrowed(StartTeam);
    EXPECT_EQ(CountLentTasks(), 1);
  }
  EXPECT_EQ(CountLentTasks(), 0);
}

TEST(BorrowedThreads, RunNestedTasksOnceAndHandErrorsBack) {
  const BorrowedThreads borrowed(StartTeam);
  std::vector<std::atomic<int>> runs(5 * 7);
  RunTasks(5, 3, [&](int i) { RunTasks(7, 3, [&](int j) { ++runs[i * 7 + j]; }); });
  for (const auto& count : runs) EXPECT_EQ(count, 1);
  const auto task = [](int i) { LODRT_REQUIRE(i < 3, "task {} failed", i); };
  EXPECT_LODRT_ERROR(RunTasks(8, 3, task), "task 3 failed");
}

TEST(BorrowedThreads, ATeamOfOneRunsEverything) {
  const BorrowedThreads borrowed(
      [](void (*member)(void*), void* data, unsigned, unsigned) { member(data); });
  int runs = 0;
  RunTasks(6, 4, [&](int) { ++runs; });
  EXPECT_EQ(runs, 6);
}

}  // namespace
}  // namespace lodrt
