#include "memory/pool.h"

#include <cstdlib>

#include "tests/expect_error.h"

namespace lodrt {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

const MemoryPool::Source kCapped = {
    .allocate = [](int64_t bytes) { return std::aligned_alloc(kAlignment, bytes); },
    .release = [](void* block) { std::free(block); },
    .limit = [] { return 4 * kMebibyte; },
    .limit_flag = "the_cap",
};

TEST(MemoryPool, ReusesABlockForASimilarSize) {
  MemoryPool pool(kCapped);
  const std::byte* first = pool.Allocate(100'000).get();
  EXPECT_EQ(pool.Allocate(101'000).get(), first);
  EXPECT_EQ(pool.statistics().source_allocations, 1);
  EXPECT_EQ(pool.statistics().used_bytes, 0);
}

TEST(MemoryPool, LendsALargerBlockUpToTwiceTheSize) {
  MemoryPool::Source uncapped = kCapped;
  uncapped.limit = [] { return int64_t{0}; };
  MemoryPool pool(uncapped);
  const std::byte* first = pool.Allocate(kMebibyte).get();
  EXPECT_EQ(pool.Allocate(kMebibyte * 5 / 8).get(), first);
  EXPECT_NE(pool.Allocate(kMebibyte / 2).get(), first);
  EXPECT_EQ(pool.statistics().used_bytes, 0);
}

TEST(MemoryPool, WastesUnderAQuarter) {
  for (int64_t bytes = 256; bytes < kMebibyte; bytes += bytes / 7) {
    MemoryPool pool(kCapped);
    pool.Allocate(bytes);
    EXPECT_GE(pool.statistics().peak_used_bytes, bytes);
    EXPECT_LT(pool.statistics().peak_used_bytes, bytes + bytes / 4 + 1);
  }
}

TEST(MemoryPool, RefusesToPassItsCapAndStillWorks) {
  MemoryPool pool(kCapped);
  Buffer held = pool.Allocate(3 * kMebibyte);
  EXPECT_LODRT_ERROR(pool.Allocate(2 * kMebibyte),
                     "the cap of 4 MiB. To allow more, raise the_cap");
  held.reset();
  held = pool.Allocate(2 * kMebibyte);
  EXPECT_EQ(pool.statistics().used_bytes, 2 * kMebibyte);
  EXPECT_EQ(pool.statistics().cached_bytes, 0);
}

}  // namespace
}  // namespace lodrt
