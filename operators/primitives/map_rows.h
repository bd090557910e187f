#pragma once

#include "framework/kernel.h"

namespace lodrt {

// The row kernel that calls body(args, row) for every row, on as many threads as the work is
// worth. `cost` is roughly the multiply-adds of one row.
template <typename Body>
RowKernel MapRows(int64_t cost, Body body) {
  return [cost, body](const RowArgs& args) {
    args.context.ParallelFor(args.rows, cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) body(args, row);
    });
  };
}

// Calls body(sequence, first_row, end_row) for every sequence. Threads get equal numbers of rows,
// not of sequences, so skewed lengths spread well.
template <typename Body>
void MapSegments(const RunContext& context, const Offsets& offsets, int64_t row_cost,
                 const Body& body) {
  // Each sequence counts as one more row, so that the empty ones have a place too.
  const int64_t count = std::ssize(offsets) - 1;
  const auto first_at = [&](int64_t place) {
    return std::partition_point(
               offsets.begin(), offsets.end() - 1,
               [&](const int64_t& start) { return start + (&start - offsets.data()) < place; }) -
           offsets.begin();
  };
  context.ParallelFor(offsets.back() + count, row_cost, [&](int64_t begin, int64_t end) {
    const int64_t last = first_at(end);
    for (int64_t i = first_at(begin); i < last; ++i) body(i, offsets[i], offsets[i + 1]);
  });
}

}  // namespace lodrt
