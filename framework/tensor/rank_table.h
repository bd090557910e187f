#pragma once

#include <cstdint>

#include "framework/tensor/lod.h"

namespace lodrt {

// Turns a level that may count from the innermost (-1) into one that counts from the outermost.
// Throws, naming the levels there are, if `subject` with its `depth` levels has no such one.
int ResolveLevel(int64_t level, int depth, const std::string& subject);

// The sequences of one LoD level, longest first; ties keep their input order. So the sequences
// still running at step t are always a prefix of the table.
//   lengths {2, 3, 0, 3}  ->  items (1, 3) (3, 3) (0, 2) (2, 0); 3, 3 and 2 alive at the steps
// The constructor sorts and nothing mutates, so threads may share one table.
class RankTable {
 public:
  struct Item {
    int64_t index;
    int64_t length;  // In entries of the next level, which are rows only at the last level.

    bool operator==(const Item&) const = default;
  };

  // `level` is one that ResolveLevel has returned.
  RankTable(const LoD& lod, int level);

  const CappedVector<Item>& items() const { return items_; }
  int level() const { return lod_.depth() - 1; }

  // The source's levels, down to the ranked one.
  const LoD& lod() const { return lod_; }
  const Offsets& offsets() const { return lod_[level()]; }

 private:
  LoD lod_;
  CappedVector<Item> items_;
};

}  // namespace lodrt
