#include "framework/tensor/lod.h"

#include <algorithm>
#include <random>

#include "framework/tensor/philox.h"
#include "framework/tensor/rank_table.h"
#include "tests/expect_error.h"

namespace lodrt {
namespace {

using ::testing::ElementsAre;
using Item = RankTable::Item;

TEST(LoD, EachLevelIndexesTheNext) {
  const LoD lod = LoD::FromLengths({{2, 1}, {5, 1, 1}}, 7);
  EXPECT_THAT(lod[0], ElementsAre(0, 2, 3));
  EXPECT_THAT(lod[1], ElementsAre(0, 5, 6, 7));
  EXPECT_THAT(lod.RowOffsets(0), ElementsAre(0, 6, 7));
  EXPECT_EQ(lod, LoD::FromOffsets({{0, 2, 3}, {0, 5, 6, 7}}, 7));
  EXPECT_NE(lod, LoD::FromOffsets({{0, 1, 3}, {0, 5, 6, 7}}, 7));
}

TEST(LoD, FaultsNameTheirLevelAndPosition) {
  EXPECT_LODRT_ERROR(LoD::FromOffsets({{0, 3, 2}}, 2), "level 0, position 2: the offset falls");
  EXPECT_LODRT_ERROR(LoD::FromOffsets({{0, 1}, {1, 2}}, 2), "level 1, position 0");
  EXPECT_LODRT_ERROR(LoD::FromOffsets({{0, 2, 9}}, 4), "end at 9, but there are 4 rows");
  EXPECT_LODRT_ERROR(LoD::FromOffsets({{0, 3}, {0, 1}}, 1), "1 sequences at level 1");
  EXPECT_LODRT_ERROR(LoD::FromLengths({{INT64_MAX, 2}}, 1),
                     "position 1: the length 2 is too large");
  EXPECT_LODRT_ERROR(LoD::FromOffsets(std::vector<Offsets>(33, {0}), 0), "the limit is 32");
}

TEST(RankTable, RanksAnyLevel) {
  const LoD lod = LoD::FromLengths({{2, 1}, {5, 1, 1}}, 7);
  EXPECT_THAT(RankTable(lod, 0).items(), ElementsAre(Item{0, 2}, Item{1, 1}));
  EXPECT_THAT(RankTable(lod, 1).items(), ElementsAre(Item{0, 5}, Item{1, 1}, Item{2, 1}));
}

TEST(RankTable, EqualsAStableSortForShortAndLongSequences) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Offsets lengths(random() % 12);
    CappedVector<Item> want;
    int64_t rows = 0;
    for (int64_t& length : lengths) {
      length = static_cast<int64_t>(random() % (round % 2 == 0 ? 4 : 20));
      want.push_back({std::ssize(want), length});
      rows += length;
    }
    std::ranges::stable_sort(want, std::greater<>(), &Item::length);
    EXPECT_EQ(RankTable(LoD::FromLengths({lengths}, rows), 0).items(), want);
  }
}

// The answers that Random123 publishes for Philox4x32-10.
TEST(Philox, GivesTheKnownAnswers) {
  EXPECT_THAT(Philox(0, 0, 0), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(Philox(~0ULL, ~0ULL, ~0ULL),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
}

}  // namespace
}  // namespace lodrt
