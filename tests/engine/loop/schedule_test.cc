#include "engine/loop/schedule.h"

#include <gmock/gmock.h>

#include <numeric>

namespace lodrt {
namespace {

using ::testing::ElementsAre;

RankTable Rank(const Offsets& lengths) {
  return {LoD::FromLengths({lengths}, std::reduce(lengths.begin(), lengths.end())), 0};
}

std::vector<int64_t> List(std::span<const int64_t> values) {
  return {values.begin(), values.end()};
}

TEST(Schedule, LiveSequencesAreAShrinkingPrefix) {
  const RankTable table = Rank({2, 3, 0, 3});
  Schedule schedule(table, false, 100);
  schedule.Start(table.items());
  ASSERT_TRUE(schedule.NextChunk());
  EXPECT_THAT(List(schedule.batch_sizes()), ElementsAre(3, 3, 2));
  EXPECT_THAT(List(schedule.entries()), ElementsAre(2, 5, 0, 3, 6, 1, 4, 7));
  EXPECT_THAT(List(schedule.previous_rows()), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(List(schedule.last_rows()), ElementsAre(6, 7, 5));
  EXPECT_FALSE(schedule.NextChunk());
}

TEST(Schedule, ReverseStartsAtEachEndAndChunksHoldWholeSteps) {
  const RankTable table = Rank({2, 3, 0, 3});
  Schedule schedule(table, true, 5);
  schedule.Start(table.items());
  ASSERT_TRUE(schedule.NextChunk());
  EXPECT_THAT(List(schedule.entries()), ElementsAre(4, 7, 1));
  ASSERT_TRUE(schedule.NextChunk());
  EXPECT_THAT(List(schedule.entries()), ElementsAre(3, 6, 0, 2, 5));
  EXPECT_THAT(List(schedule.sequences()), ElementsAre(1, 3, 0, 1, 3));
}

TEST(Schedule, KnowsWhenItsRowsNeedNoReordering) {
  const auto is_contiguous = [](const Offsets& lengths, bool reverse) {
    const RankTable table = Rank(lengths);
    Schedule schedule(table, reverse, 100);
    schedule.Start(table.items());
    return schedule.NextChunk() && schedule.is_contiguous();
  };
  EXPECT_TRUE(is_contiguous({5}, false));
  EXPECT_FALSE(is_contiguous({5}, true));
  EXPECT_TRUE(is_contiguous({1, 0, 1, 1}, false));
  EXPECT_TRUE(is_contiguous({1, 0, 1, 1}, true));
  EXPECT_FALSE(is_contiguous({2, 1}, false));
}

TEST(ShareOut, GivesALongSequenceAThreadOfItsOwn) {
  const RankTable table = Rank({10, 1000, 10, 10});
  const std::vector<RankRange> ranges = ShareOut(table, 2);
  ASSERT_EQ(ranges.size(), 2);
  EXPECT_EQ(ranges[0].size(), 1);
  EXPECT_EQ(ranges[1].size(), 3);
}

TEST(ShareOut, SplitsEqualSequencesEvenly) {
  const RankTable table = Rank(Offsets(32, 10));
  for (const RankRange& range : ShareOut(table, 2)) EXPECT_EQ(range.size(), 16);
}

}  // namespace
}  // namespace lodrt
