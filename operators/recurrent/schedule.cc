#include "operators/recurrent/schedule.h"

#include <algorithm>

namespace lodrt {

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

void Schedule::Start(RankRange sequences) {
  live_ = sequences;
  step_ = 0;
}

bool Schedule::NextChunk() {
  for (auto* list : {&batch_sizes_, &entries_, &sequences_, &previous_rows_, &last_rows_})
    list->clear();
  for (;; ++step_) {
    while (!live_.empty() && live_.back().length <= step_) live_ = live_.first(live_.size() - 1);
    if (live_.empty() || std::ssize(entries_) + std::ssize(live_) > max_rows_)
      return !entries_.empty();
    if (batch_sizes_.empty()) {
      last_rows_.resize(live_.size());
    } else {
      previous_rows_.insert(previous_rows_.end(), last_rows_.begin(),
                            last_rows_.begin() + std::ssize(live_));
    }
    batch_sizes_.push_back(std::ssize(live_));
    auto last_row = last_rows_.begin();
    for (const auto& [index, length] : live_) {
      *last_row++ = std::ssize(entries_);
      entries_.push_back(offsets_[index] + (reverse_ ? length - 1 - step_ : step_));
      sequences_.push_back(index);
    }
  }
}

}  // namespace lodrt
