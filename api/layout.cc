#include "api/layout.h"

#include <algorithm>
#include <numeric>

#include "operators/primitives/move.h"
#include "platform/error.h"

namespace lodrt {

template <typename Place>
Layout::Layout(int64_t rows, Numbers lengths, const Place& place) : rows_(rows) {
  std::vector<bool> is_taken(rows);
  Offsets offsets = {0};
  places_.reserve(rows);
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    LODRT_REQUIRE(lengths[i] >= 0, "Sequence {} has the length {}.", i, lengths[i]);
    for (int64_t step = 0; step < lengths[i]; ++step) {
      const int64_t row = place(i, step);
      LODRT_REQUIRE(row >= 0 && row < rows && !is_taken[row],
                    "Sequence {} overlaps another, or lies outside the tensor's {} rows.", i, rows);
      is_taken[row] = true;
      in_order_ &= row == std::ssize(places_);
      places_.push_back(row);
    }
    offsets.push_back(std::ssize(places_));
  }
  in_order_ &= std::ssize(places_) == rows;
  lod_ = LoD().With(std::move(offsets));
}

Layout Layout::Spaced(int64_t rows, Numbers lengths, Numbers starts, int64_t stride) {
  LODRT_REQUIRE(starts.size() >= lengths.size(), "There are {} lengths, but only {} offsets.",
                lengths.size(), starts.size());
  return {rows, lengths, [&](int64_t i, int64_t step) { return starts[i] + step * stride; }};
}

Layout Layout::Packed(int64_t rows, Numbers batch_sizes, Numbers ranks) {
  const auto fits = [&](int64_t size) { return size >= 0 && size <= rows; };
  const int64_t count = batch_sizes.empty() ? 0 : batch_sizes[0];
  LODRT_REQUIRE(std::ranges::all_of(batch_sizes, fits) &&
                    std::ranges::is_sorted(batch_sizes, std::greater()) &&
                    std::reduce(batch_sizes.begin(), batch_sizes.end()) == rows &&
                    (ranks.empty() || std::ssize(ranks) == count) &&
                    std::ranges::all_of(ranks, [&](int64_t at) { return at >= 0 && at < count; }),
                "The batch sizes and indices of a PackedSequence do not describe its {} rows. Make "
                "it with pack_sequence or pack_padded_sequence.",
                rows);
  const auto rank = [&](int64_t i) { return ranks.empty() ? i : ranks[i]; };
  std::vector<int64_t> starts(batch_sizes.size());
  std::exclusive_scan(batch_sizes.begin(), batch_sizes.end(), starts.begin(), int64_t{0});
  std::vector<int64_t> lengths(count);
  for (int64_t i = 0; i < count; ++i)
    lengths[i] =
        std::ranges::lower_bound(batch_sizes, rank(i), std::greater()) - batch_sizes.begin();
  return {rows, lengths, [&](int64_t i, int64_t step) { return starts[step] + rank(i); }};
}

LoDTensor Layout::Gather(const RunContext& context, const LoDTensor& theirs) const {
  LODRT_REQUIRE(theirs.rows() == rows_, "A tensor has {} rows, but its layout has {}.",
                theirs.rows(), rows_);
  if (in_order_) return {theirs.dtype(), theirs.shape(), rows_, lod_, theirs.buffer()};
  LoDTensor ours = context.device.Empty(theirs.dtype(), theirs.shape(), std::ssize(places_), lod_);
  lodrt::Gather(context, ours.data(), theirs.data(), {context.device, places_}, ours.row_bytes());
  return ours;
}

LoDTensor Layout::Scatter(const RunContext& context, const LoDTensor& ours) const {
  if (in_order_) return ours;
  LoDTensor theirs = context.device.Empty(ours.dtype(), ours.shape(), rows_);
  if (ours.rows() < rows_) context.device.Zero(theirs.data(), theirs.bytes());
  lodrt::Scatter(context, theirs.data(), ours.data(), {context.device, places_}, ours.row_bytes());
  return theirs;
}

}  // namespace lodrt
