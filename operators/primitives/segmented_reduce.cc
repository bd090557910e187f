#include "operators/primitives/segmented_reduce.h"

namespace lodrt {

Pieces::Pieces(std::span<const int64_t> segments, int64_t piece_rows) : rows{0}, of_segment{0} {
  for (const int64_t end : segments.subspan(1)) {
    while (rows.back() < end) rows.push_back(std::min(end, rows.back() + piece_rows));
    of_segment.push_back(std::ssize(rows) - 1);
  }
}

int64_t Longest(std::span<const int64_t> segments) {
  int64_t longest = 0;
  for (size_t i = 1; i < segments.size(); ++i)
    longest = std::max(longest, segments[i] - segments[i - 1]);
  return longest;
}

}  // namespace lodrt
