#pragma once

#include <span>

#include "framework/runtime/kernel.h"

namespace lodrt {

// Where the rows of some sequences lie among the rows of another framework's tensor. No two share
// a place, so Gather and Scatter are each other's transposes, and each is the other's gradient.
class Layout {
 public:
  using Numbers = std::span<const int64_t>;

  // Step t of sequence i is row starts[i] + t * stride.
  static Layout Spaced(int64_t rows, Numbers lengths, Numbers starts, int64_t stride);

  // One step after another, each with the first batch_sizes[t] sequences by rank. With no `ranks`,
  // the sequences are in that order already.
  static Layout Packed(int64_t rows, Numbers batch_sizes, Numbers ranks);

  const LoD& lod() const { return lod_; }

  // Each shares its argument's memory if the rows are in order. Scatter fills gaps with zeros.
  LoDTensor Gather(const RunContext& context, const LoDTensor& theirs) const;
  LoDTensor Scatter(const RunContext& context, const LoDTensor& ours) const;

 private:
  template <typename Place>
  Layout(int64_t rows, Numbers lengths, const Place& place);

  int64_t rows_;
  LoD lod_;
  Offsets places_;
  bool in_order_ = true;
};

}  // namespace lodrt
