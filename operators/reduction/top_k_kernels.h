#pragma once

#include "operators/reduction/reduce_kernels.h"

namespace lodrt::kernels {

// The k best along the middle axis of [outer, size, inner], with a team for each list of them.
// Position p belongs to stripe p % stripes. A lane sorts the best of a stripe through a heap, and
// the team then merges the stripes. T: the element.
template <typename T>
struct TopK {
  static constexpr bool kTeam = true;
  using Entry = Placed<T>;

  T* values;
  int64_t* places;
  const T* in;
  int64_t size, inner, k;
  int64_t stripes;  // At most `size`.

  // The entries that a stripe may keep, and one that ends them.
  LODRT_PORTABLE int64_t list_size() const { return 1 + Kept(0); }
  LODRT_PORTABLE int64_t scratch_bytes() const {
    return stripes * (list_size() * int64_t{sizeof(Entry)} + int64_t{sizeof(int64_t)});
  }

  template <typename Team>
  LODRT_PORTABLE void operator()(int64_t item, const Team& team) const {
    const T* first = in + item / inner * size * inner + item % inner;
    const int64_t out = item / inner * k * inner + item % inner;
    auto* lists = reinterpret_cast<Entry*>(team.scratch);
    auto* heads = reinterpret_cast<int64_t*>(lists + stripes * list_size());
    team.ForEach(stripes, [&](int64_t stripe) {
      heads[stripe] = stripe * list_size();
      SortBest(lists + heads[stripe], first, stripe);
    });
    for (int64_t rank = 0; rank < k; ++rank) {
      team.Sync();
      const auto head = [&](int64_t stripe) { return lists[heads[stripe]]; };
      Entry best = head(0);
      if (stripes > 1) tile::Reduce(best, head, stripes, Best(), team);
      team.Sync();
      if (!team.leads()) continue;
      values[out + rank * inner] = best.value;
      places[out + rank * inner] = best.place;
      ++heads[stripes > 1 ? best.place % stripes : 0];
    }
  }

  LODRT_PORTABLE int64_t Length(int64_t stripe) const {
    return (size - stripe + stripes - 1) / stripes;
  }
  LODRT_PORTABLE int64_t Kept(int64_t stripe) const {
    return Length(stripe) < k ? Length(stripe) : k;
  }

  // Puts `entry` into the hole at `at` of a heap whose root is its worst.
  static LODRT_PORTABLE void Sink(Entry* heap, int64_t count, int64_t at, Entry entry) {
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
      child += child + 1 < count && Best::Beats(heap[child], heap[child + 1]) ? 1 : 0;
      if (Best::Beats(heap[child], entry)) break;
      heap[at] = heap[child];
    }
    heap[at] = entry;
  }

  // Most elements lose to the worst one kept. This finds that out for many, with vectors.
  static constexpr int kBlock = 32;
  static LODRT_PORTABLE bool AllAtMost(const T* block, T limit) {
    int losers = 0;
    for (int i = 0; i < kBlock; ++i) losers += block[i] <= limit ? 1 : 0;
    return losers == kBlock;
  }

  LODRT_PORTABLE void SortBest(Entry* heap, const T* first, int64_t stripe) const {
    const T* elements = first + stripe * inner;
    const int64_t step = stripes * inner;
    const int64_t length = Length(stripe);
    const int64_t count = Kept(stripe);
    const auto entry = [&](int64_t i) { return Entry{elements[i * step], stripe + i * stripes}; };

    for (int64_t i = count; i-- > 0;) Sink(heap, count, i, entry(i));
    for (int64_t start = count; start < length; start += kBlock) {
      const int64_t end = start + kBlock < length ? start + kBlock : length;
      if (step == 1 && end - start == kBlock && AllAtMost(elements + start, heap[0].value))
        continue;
      for (int64_t i = start; i < end; ++i) {
        if (elements[i * step] <= heap[0].value) continue;
        if (Best::Beats(entry(i), heap[0])) Sink(heap, count, 0, entry(i));
      }
    }
    for (int64_t last = count - 1; last > 0; --last) {
      const Entry worst = heap[0];
      Sink(heap, last, 0, heap[last]);
      heap[last] = worst;
    }
    heap[count] = Best::Identity<Entry>();
  }
};
LODRT_NUMBER_KERNELS(TopK);

}  // namespace lodrt::kernels
