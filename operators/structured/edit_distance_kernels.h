#pragma once

#include "operators/primitives/ids.h"

namespace lodrt::kernels {

// One side of the comparison: sequences of items.
struct EditItems {
  Ids ids;
  const int64_t* offsets;  // The items of each sequence.
  const int64_t* starts;   // The ids of each item, or null if every item is one id.
  const int64_t* forms;    // With `starts`: equal for items whose ids are grouped alike.

  LODRT_PORTABLE int64_t Length(int64_t sequence) const {
    return offsets[sequence + 1] - offsets[sequence];
  }

  LODRT_PORTABLE bool Equals(int64_t item, const EditItems& other, int64_t other_item) const {
    if (starts == nullptr) return ids[item] == other.ids[other_item];
    if (forms[item] != other.forms[other_item]) return false;
    for (int64_t i = starts[item], j = other.starts[other_item]; i < starts[item + 1]; ++i, ++j) {
      if (ids[i] != other.ids[j]) return false;
    }
    return true;
  }
};

// Levenshtein's table for one pair of sequences in each team. The cells of an antidiagonal do not
// depend on each other, so the lanes share them, and only the last three diagonals are kept.
struct EditDistance {
  static constexpr bool kTeam = true;
  static constexpr int64_t kScratchPerCell = 3 * sizeof(int64_t);

  int64_t* counts;  // One of these two is null.
  float* rates;
  EditItems a, b;

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t sequence, const Team& team) const {
    const bool a_is_shorter = a.Length(sequence) < b.Length(sequence);
    const int64_t edits = Count(sequence, a_is_shorter ? a : b, a_is_shorter ? b : a, team);
    if (!team.leads()) return;
    if (rates == nullptr) {
      counts[sequence] = edits;
    } else {
      const int64_t length = b.Length(sequence);
      rates[sequence] = static_cast<float>(edits) / static_cast<float>(length > 0 ? length : 1);
    }
  }

  // Cell i of a diagonal compares the first i items of `shorter` with the first (diagonal - i).
  template <typename Team>
  static LODRT_PORTABLE int64_t Count(int64_t sequence, EditItems shorter, EditItems longer,
                                      const Team& team) {
    const int64_t height = shorter.Length(sequence);
    const int64_t width = longer.Length(sequence);
    const int64_t top = shorter.offsets[sequence];
    const int64_t left = longer.offsets[sequence];
    const auto cells = [&](int64_t diagonal) {
      return reinterpret_cast<int64_t*>(team.scratch) + (diagonal + 3) % 3 * (height + 1);
    };
    for (int64_t diagonal = 0; diagonal <= height + width; ++diagonal) {
      int64_t* const now = cells(diagonal);
      const int64_t* const one_back = cells(diagonal - 1);
      const int64_t* const two_back = cells(diagonal - 2);
      const int64_t first = diagonal > width ? diagonal - width : 0;
      const int64_t last = diagonal < height ? diagonal : height;
      team.ForEach(last - first + 1, [&](int64_t cell) {
        const int64_t i = first + cell;
        const int64_t j = diagonal - i;
        if (i == 0 || j == 0) {
          now[i] = diagonal;
          return;
        }
        const int64_t skipped = 1 + (one_back[i - 1] < one_back[i] ? one_back[i - 1] : one_back[i]);
        const int64_t paired =
            two_back[i - 1] + (shorter.Equals(top + i - 1, longer, left + j - 1) ? 0 : 1);
        now[i] = paired < skipped ? paired : skipped;
      });
      team.Sync();
    }
    return cells(height + width)[height];
  }
};
LODRT_KERNEL(EditDistance);

}  // namespace lodrt::kernels
