#include "framework/tensor/rank_table.h"

#include <algorithm>
#include <numeric>

#include "platform/error.h"

namespace lodrt {

int ResolveLevel(int64_t level, int depth, const std::string& subject) {
  LODRT_REQUIRE(depth > 0,
                "{} has no LoD, so it holds no sequences. Declare it with lod_level=1, or give it "
                "lengths.",
                subject);
  if (level >= -depth && level < depth) return static_cast<int>(level < 0 ? level + depth : level);
  const std::string levels = depth == 1 ? "1 LoD level, numbered 0"
                             : depth == 2
                                 ? "2 LoD levels, numbered 0 and 1"
                                 : fmt::format("{} LoD levels, numbered 0 to {}", depth, depth - 1);
  Fail(ErrorKind::kValue, "level is {}, but {} has {}. Pass level={} for its innermost sequences.",
       level, subject, levels, depth - 1);
}

RankTable::RankTable(const LoD& lod, int level)
    : lod_(lod.Outer(level + 1)), items_(lod.NumSequences(level)) {
  const Offsets& starts = offsets();
  const int64_t count = std::ssize(items_);
  const auto length = [&](int64_t i) { return starts[i + 1] - starts[i]; };

  // A counting sort with one bucket for each length up to the number of sequences, so that its
  // cost does not grow with the lengths. The few longer ones share bucket 0 and are sorted there.
  int64_t top = 0;
  for (int64_t i = 0; i < count; ++i) top = std::max(top, std::min(length(i), count + 1));
  const auto bucket = [&](int64_t i) { return top - std::min(length(i), top); };
  Indices next(top + 2);
  for (int64_t i = 0; i < count; ++i) ++next[bucket(i) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (int64_t i = 0; i < count; ++i) items_[next[bucket(i)]++] = {i, length(i)};
  if (top > count) {
    std::stable_sort(items_.begin(), items_.begin() + next[0],
                     [](const Item& a, const Item& b) { return a.length > b.length; });
  }
}

}  // namespace lodrt
