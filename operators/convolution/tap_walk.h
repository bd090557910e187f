#pragma once

#include <functional>
#include <vector>

#include "operators/convolution/convolution.h"
#include "operators/products/packed_convolution.h"

namespace lodrt {

// Sorts the outputs of a convolution by which of their taps meet an input, for the CPU's tuned
// kernels. With a window of 3 and a padding of 1, there are three kinds:
//   [[a b c d] [e f g]]  ->  b c f with the taps 0 1 2;  a e with 1 2;  d g with 0 1
// A kernel then multiplies several outputs of a kind at once, and reads their inputs where they
// lie. So nothing is copied, and no work goes into padding, however short the sequences are.
class TapWalk {
 public:
  explicit TapWalk(const Convolution& conv);

  // Visits the output rows of `grid` from `begin` to `end`. Outputs count from the first of those.
  void Walk(const kernels::Grid& grid, int64_t begin, int64_t end,
            const std::function<void(const Patches&)>& visit) const;

 private:
  // Evenly spaced outputs along one axis that have the same taps. `taps` are those of the first.
  struct Run {
    kernels::Taps taps;
    int64_t output, count;
    int64_t output_step, input_step;
  };
  using Runs = std::vector<Run>;
  using Kind = std::span<const Run>;

  static void AddRuns(Runs& runs, const kernels::Axis& axis, int64_t inputs, int64_t begin,
                      int64_t end);
  static void Sort(Runs& runs);
  static void ForKinds(const Runs& runs, const auto& visit);
  static void FindRows(Runs& runs, const kernels::Grid& grid, int64_t begin, int64_t end);
  void ListTaps(std::vector<TapRun>& taps, const kernels::Grid& grid, Kind a, Kind b, Kind c) const;

  kernels::Channels channels_;
  Runs in_row_[2];
};

}  // namespace lodrt
