#pragma once

#include <string>

#include "framework/ir/program.h"

// How each operator depends on time, which is the outermost level of its inputs. All that reasons
// about running a sequence in chunks asks here.
namespace lodrt {

// Output t needs just the inputs i with
//   t * stride + first <= i * upsampling <= t * stride + last
// and is sure to exist once the last of those does. So dropping the first `stride` inputs changes
// only the outputs that would have reached them, and takes away the first `upsampling`.
//   a causal window of 3: first -2, last 0;  a centred one with stride 2: stride 2, first -1, last
//   1
struct Reach {
  int64_t stride = 1;
  int64_t upsampling = 1;
  int64_t first = 0;
  int64_t last = 0;
  int64_t least = 1;   // No output is sure before there are this many inputs.
  int64_t period = 1;  // The bits stay the same only if strides are dropped this many at a time.

  // How many outputs are sure, whatever follows that many inputs.
  int64_t Ready(int64_t inputs) const;
};

struct TimeDependence {
  enum class Kind {
    kNone,       // Each entry of the result comes from the same entry of the inputs.
    kWindow,     // It comes from a bounded stretch of them: see `reach`.
    kRecut,      // The same elements in order, in rows of another width.
    kPosition,   // It depends on how many entries came before, and on nothing else of them.
    kRecurrent,  // A forward loop, whose memories are all that it needs of the past.
    kLength,     // The number of entries.
    kPool,       // One row that folds all of them, as sequence_pool does.
    kBackwards,  // A loop that starts at the end.
    kWhole,      // Any entry may depend on any other, or on where the sequence ends.
    kUnknown,    // None of these is known to hold.
  };

  TimeDependence(Kind which) : kind(which) {}                           // NOLINT(*-explicit-*)
  TimeDependence(Reach window) : kind(Kind::kWindow), reach(window) {}  // NOLINT(*-explicit-*)

  Kind kind;
  Reach reach;

  // How many of the first inputs the window slides over. It sees the others whole.
  int windowed_inputs = 1;

  // How it can be spared the outputs that are not wanted.
  enum class Skipping {
    kNever,
    kByBounds,      // It takes two more inputs: a start and a stop for each sample.
    kByFirstInput,  // Its first input may lack entries at the front, and so does its result then.
  };
  Skipping skipping = Skipping::kNever;
};

// The partial sums that a stream keeps of a sum over all its rows.
inline constexpr int64_t kStreamSumLevels = 5;

// For an operator that reads sequences. One that works on rows, or on a finer `level`, is kNone.
// Any other is kWhole or, with no `level`, kUnknown, unless its file has said otherwise. So a new
// operator never streams wrongly.
TimeDependence DependenceOnTime(const Program& program, const Op& op);

// Gives the rule of an operator. If it has a `level`, the rule is asked only about those below
// `levels`. Returns true, so that it can initialise a static.
bool DefineTimeDependence(const std::string& type,
                          TimeDependence (*rule)(const Program& program, const Op& op),
                          int levels = 1);
bool DefineTimeDependence(const std::string& type, TimeDependence::Kind kind, int levels = 1);

// The rule of an operator that takes each innermost sequence of its inputs as a whole.
TimeDependence OfInnermostSequences(const Program& program, const Op& op);

// `reach` for an operator that slides over all rows under a sequence, if those are its entries.
TimeDependence AlongRows(const Program& program, const Op& op, const Reach& reach);

}  // namespace lodrt
