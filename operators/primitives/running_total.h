#pragma once

#include "framework/runtime/kernel.h"

namespace lodrt {

// Keeps the precision of a sum that many kernel calls add to. A float32 sum loses a little with
// each term, and stops growing at 2^24 equal ones. So after a few hundred terms, it is carried into
// a float64 total and starts again from zero. A short sum never is, and so costs nothing more.
class RunningTotal {
 public:
  // A kernel adds up this many rows by themselves, and they then enter the sum as one term.
  static constexpr int64_t kRowsInTerm = 256;
  static constexpr int64_t kTermsInBlock = 256;

  // `sum` is `size` elements in the memory of the run's device.
  RunningTotal(const RunContext& context, std::byte* sum, DType dtype, int64_t size)
      : context_(context), sum_(sum), dtype_(dtype), size_(size) {}

  // Call it before that many terms are added.
  void MakeRoomFor(int64_t terms);

  // Leaves the whole total in `sum`. Another sum may then start there.
  void Settle();

 private:
  void Carry(bool settles);

  const RunContext& context_;
  std::byte* sum_;
  DType dtype_;
  int64_t size_;
  int64_t terms_ = 0;
  Buffer carried_;
};

// The row kernel of an outer sum, made to keep its precision for any number of rows. Each row holds
// `vectors` terms.
RowKernel SumInBlocks(const KernelSpec& spec, int64_t vectors, RowKernel kernel);

}  // namespace lodrt
