#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "memory/capped_vector.h"

namespace lodrt {

using Offsets = CappedVector<int64_t>;
using Indices = CappedVector<int64_t>;  // Of rows, or of the entries of a level.

inline constexpr int kMaxLoDDepth = 32;

// How rows group into sequences, coarsest level first. Each level indexes the entries of the
// next, and the last indexes rows.
//   [[a b] [c]] [] [[d]]  ->  offsets {0, 2, 2, 3}, {0, 2, 3, 4}
// Levels never change and are shared between tensors, so comparing two LoDs that came from one
// source costs a pointer comparison for each level.
class LoD {
 public:
  LoD() = default;

  // Both check their input against `rows`, and name the level and position of a fault.
  static LoD FromOffsets(std::vector<Offsets> levels, int64_t rows);
  static LoD FromLengths(const std::vector<Offsets>& lengths, int64_t rows);

  int depth() const { return static_cast<int>(levels_.size()); }
  const Offsets& operator[](int level) const { return *levels_[level]; }
  int64_t NumSequences(int level) const { return std::ssize(*levels_[level]) - 1; }
  std::vector<int64_t> Lengths(int level) const;

  // The first row of each sequence of `level`, and the end of the last one.
  Offsets RowOffsets(int level) const;

  // The `count` coarsest levels.
  LoD Outer(int count) const;

  // These add finer levels, which the caller has made to fit.
  LoD With(Offsets level) const;
  LoD With(const LoD& inner) const;

  // Whether the levels of `outer` are this LoD's coarsest ones.
  bool StartsWith(const LoD& outer) const;
  bool operator==(const LoD& other) const { return depth() == other.depth() && StartsWith(other); }

  // The lengths, cut short if there are many: "[[2, 0, 1], [2, 1, 1]]".
  std::string ToString() const;

  // For an error: both LoDs, and the first sequence in which they differ.
  std::string DescribeDifference(const LoD& other) const;

 private:
  std::vector<std::shared_ptr<const Offsets>> levels_;
};

}  // namespace lodrt
