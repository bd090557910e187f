#pragma once

#include <memory>
#include <variant>

#include "framework/tensor/lod_tensor.h"
#include "framework/tensor/rank_table.h"
#include "framework/tensor/tensor_array.h"

namespace lodrt {

// The gradient of a table, on the rows that a batch touched.
struct SparseRows {
  LoDTensor ids;   // int64, distinct and rising.
  LoDTensor rows;  // One for each id.
};

// What a loop's gradient must know to find the rows of its tapes (LoopSchedule).
struct TapeLayout {
  int parts;  // Into which the writer cut its rank table, for as many threads.
};

using RankTablePtr = std::shared_ptr<const RankTable>;

// What a variable holds during a run. An update holds nothing.
using Value =
    std::variant<std::monostate, LoDTensor, RankTablePtr, SparseRows, TensorArray, TapeLayout>;

}  // namespace lodrt
