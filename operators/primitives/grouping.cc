#include "operators/primitives/grouping.h"

#include <algorithm>
#include <numeric>

namespace lodrt {

Grouping::Grouping(std::span<const int64_t> keys) : order(keys.size()) {
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t row) { return keys[row]; });
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    if (!distinct.empty() && distinct.back() == keys[order[i]]) continue;
    distinct.push_back(keys[order[i]]);
    offsets.push_back(i);
  }
  offsets.push_back(std::ssize(order));
}

}  // namespace lodrt
