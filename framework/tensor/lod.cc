#include "framework/tensor/lod.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "platform/error.h"

namespace lodrt {
namespace {

void CheckDepth(size_t depth) {
  LODRT_REQUIRE(depth <= kMaxLoDDepth, "A LoD has {} levels, and the limit is {}.", depth,
                kMaxLoDDepth);
}

void CheckRising(const Offsets& offsets, size_t level) {
  LODRT_REQUIRE(!offsets.empty(), "LoD level {} has no offsets. A level of no sequences is [0].",
                level);
  LODRT_REQUIRE(offsets[0] == 0,
                "LoD level {}, position 0: the offset is {}, but offsets start at 0. If these are "
                "lengths, pass them as lengths.",
                level, offsets[0]);
  const auto fall = std::ranges::is_sorted_until(offsets);
  LODRT_REQUIRE(
      fall == offsets.end(),
      "LoD level {}, position {}: the offset falls from {} to {}. Offsets never decrease.", level,
      fall - offsets.begin(), fall[-1], fall[0]);
}

}  // namespace

LoD LoD::FromOffsets(std::vector<Offsets> levels, int64_t rows) {
  CheckDepth(levels.size());
  for (size_t level = 0; level < levels.size(); ++level) CheckRising(levels[level], level);
  LoD lod;
  for (size_t level = 0; level < levels.size(); ++level) {
    const bool last = level + 1 == levels.size();
    const int64_t entries = last ? rows : std::ssize(levels[level + 1]) - 1;
    LODRT_REQUIRE(levels[level].back() == entries,
                  "LoD level {}, position {}: the sequences end at {}, but there are {} {}. The "
                  "last offset, which is the sum of the lengths, must equal that number.",
                  level, levels[level].size() - 1, levels[level].back(), entries,
                  last ? "rows" : fmt::format("sequences at level {}", level + 1));
    lod.levels_.push_back(std::make_shared<const Offsets>(std::move(levels[level])));
  }
  return lod;
}

LoD LoD::FromLengths(const std::vector<Offsets>& lengths, int64_t rows) {
  CheckDepth(lengths.size());
  std::vector<Offsets> levels(lengths.size(), Offsets{0});
  for (size_t level = 0; level < lengths.size(); ++level) {
    Offsets& offsets = levels[level];
    for (const int64_t length : lengths[level]) {
      LODRT_REQUIRE(length >= 0 && length <= INT64_MAX - offsets.back(),
                    "LoD level {}, position {}: the length {} is {}.", level, offsets.size() - 1,
                    length, length < 0 ? "negative" : "too large");
      offsets.push_back(offsets.back() + length);
    }
  }
  return FromOffsets(std::move(levels), rows);
}

std::vector<int64_t> LoD::Lengths(int level) const {
  const Offsets& offsets = (*this)[level];
  std::vector<int64_t> lengths(offsets.size() - 1);
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = offsets[i + 1] - offsets[i];
  return lengths;
}

Offsets LoD::RowOffsets(int level) const {
  Offsets offsets = (*this)[level];
  for (int finer = level + 1; finer < depth(); ++finer) {
    for (int64_t& offset : offsets) offset = (*this)[finer][offset];
  }
  return offsets;
}

LoD LoD::Outer(int count) const {
  LoD outer;
  outer.levels_.assign(levels_.begin(), levels_.begin() + count);
  return outer;
}

LoD LoD::With(Offsets level) const {
  LoD deeper = *this;
  deeper.levels_.push_back(std::make_shared<const Offsets>(std::move(level)));
  return deeper;
}

LoD LoD::With(const LoD& inner) const {
  LoD deeper = *this;
  deeper.levels_.insert(deeper.levels_.end(), inner.levels_.begin(), inner.levels_.end());
  return deeper;
}

bool LoD::StartsWith(const LoD& outer) const {
  return outer.depth() <= depth() &&
         std::equal(outer.levels_.begin(), outer.levels_.end(), levels_.begin(),
                    [](const auto& a, const auto& b) { return a == b || *a == *b; });
}

std::string LoD::ToString() const {
  constexpr size_t kShown = 8;
  std::vector<std::string> levels;
  for (int level = 0; level < depth(); ++level) {
    const std::vector<int64_t> lengths = Lengths(level);
    const auto shown = std::span(lengths).first(std::min(kShown, lengths.size()));
    levels.push_back(
        fmt::format("[{}{}]", fmt::join(shown, ", "), lengths.size() > kShown ? ", ..." : ""));
  }
  return fmt::format("[{}]", fmt::join(levels, ", "));
}

std::string LoD::DescribeDifference(const LoD& other) const {
  std::string text = fmt::format("lengths {} and {}", ToString(), other.ToString());
  for (int level = 0; level < std::min(depth(), other.depth()); ++level) {
    const std::vector<int64_t> ours = Lengths(level);
    const std::vector<int64_t> theirs = other.Lengths(level);
    const auto [a, b] = std::ranges::mismatch(ours, theirs);
    if (a != ours.end() && b != theirs.end()) {
      return fmt::format("{} (sequence {} of level {} has {} and {} entries)", text,
                         a - ours.begin(), level, *a, *b);
    }
  }
  return text;
}

}  // namespace lodrt
