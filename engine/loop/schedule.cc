#include "engine/loop/schedule.h"

#include <algorithm>
#include <numeric>

namespace lodrt {

int64_t CountRows(RankRange sequences) {
  int64_t rows = 0;
  for (const auto& item : sequences) rows += item.length;
  return rows;
}

std::vector<RankRange> ShareOut(const RankTable& table, int parts) {
  // A step reads all the weights however few its rows are, which costs about as much as two rows.
  constexpr int64_t kStepCost = 2;
  std::vector<RankRange> ranges;
  RankRange left = table.items();
  int64_t rows_left = table.offsets().back();
  for (; parts > 1 && left.size() > 1; --parts) {
    const int64_t steps = left.front().length;
    size_t count = 0;
    int64_t rows = 0;
    do {
      rows += left[count++].length;
    } while (count + 1 < left.size() &&
             (rows + left[count].length / 2 + kStepCost * steps) * (parts - 1) <
                 rows_left - rows - left[count].length / 2 + kStepCost * left[count].length);
    ranges.push_back(left.first(count));
    left = left.subspan(count);
    rows_left -= rows;
  }
  ranges.push_back(left);
  return ranges;
}

Schedule::Schedule(const RankTable& table, bool reverse, int64_t max_rows)
    : offsets_(table.offsets()), reverse_(reverse), max_rows_(max_rows) {
  for (auto* list : {&batch_sizes_, &entries_, &sequences_, &previous_rows_, &last_rows_})
    list->reserve(max_rows);
}

void Schedule::Start(RankRange sequences, bool backwards) {
  live_ = sequences;
  step_ = rows_before_ = 0;
  entries_.clear();
  backwards_ = backwards;
  for (ChunkStart start{live_, 0, 0}; backwards && FillChunk();) {
    chunks_left_.push_back(start);
    start = {live_, step_, start.rows_before + std::ssize(entries_)};
  }
}

bool Schedule::NextChunk() {
  if (!backwards_) {
    rows_before_ += std::ssize(entries_);
    return FillChunk();
  }
  if (chunks_left_.empty()) return false;
  const ChunkStart start = chunks_left_.back();
  chunks_left_.pop_back();
  live_ = start.live;
  step_ = start.step;
  rows_before_ = start.rows_before;
  return FillChunk();
}

bool Schedule::FillChunk() {
  for (auto* list : {&batch_sizes_, &entries_, &sequences_, &previous_rows_, &last_rows_})
    list->clear();
  for (;;) {
    while (!live_.empty() && live_.back().length <= step_) live_ = live_.first(live_.size() - 1);
    if (live_.empty()) break;
    const int64_t room = (max_rows_ - std::ssize(entries_)) / std::ssize(live_);
    if (room == 0) break;
    AddSteps(std::min(room, live_.back().length - step_));
  }
  const auto is_gap = [](int64_t entry, int64_t next) { return next != entry + 1; };
  is_contiguous_ = (!reverse_ && last_rows_.size() == 1) ||
                   std::ranges::adjacent_find(entries_, is_gap) == entries_.end();
  return !entries_.empty();
}

// Steps in which no sequence ends.
void Schedule::AddSteps(int64_t steps) {
  const int64_t count = std::ssize(live_);
  const int64_t first = std::ssize(entries_);
  const int64_t end = first + steps * count;
  if (first == 0) {
    last_rows_.resize(count);
  } else {
    previous_rows_.insert(previous_rows_.end(), last_rows_.begin(), last_rows_.begin() + count);
  }
  previous_rows_.resize(previous_rows_.size() + (steps - 1) * count);
  std::iota(previous_rows_.end() - (steps - 1) * count, previous_rows_.end(), first);
  std::iota(last_rows_.begin(), last_rows_.begin() + count, end - count);

  batch_sizes_.insert(batch_sizes_.end(), steps, count);
  entries_.resize(end);
  sequences_.resize(end);
  const int64_t direction = reverse_ ? -1 : 1;
  for (int64_t rank = 0; rank < count; ++rank) {
    const auto [index, length] = live_[rank];
    int64_t entry = offsets_[index] + (reverse_ ? length - 1 - step_ : step_);
    for (int64_t row = first + rank; row < end; row += count, entry += direction) {
      entries_[row] = entry;
      sequences_[row] = index;
    }
  }
  step_ += steps;
}

}  // namespace lodrt
