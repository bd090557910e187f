#pragma once

#include <map>
#include <span>
#include <vector>

#include "framework/files/program_proto.h"
#include "framework/ir/time_dependence.h"

namespace lodrt {

// How many entries of a value a stream has given, before its end. Once its base has given n, that
// is n - lag, or none if n is below `wait`. Base 0 is the model's inputs, and each change of rate
// starts another. Values with equal clocks come in equal chunks, so they pair up as they are.
//   the inputs: {0, 0, 1};  after a centred window of 3: {0, 1, 2}
struct StreamClock {
  int64_t base = 0;
  int64_t lag = 0;
  int64_t wait = 1;

  // For the user, in entries of the inputs: entry t needs them up to t * stride + offset, and the
  // first entry up to `start`.
  double stride = 1;
  double offset = 0;
  double start = 0;

  bool operator==(const StreamClock& other) const {
    return IsNeverAheadOf(other) && other.IsNeverAheadOf(*this);
  }
  bool IsNeverAheadOf(const StreamClock& other) const {
    return base == other.base && lag >= other.lag && wait >= other.wait;
  }

  StreamTiming Timing() const;
};

// Derives clocks, so that equal derivations share a base.
class StreamClocks {
 public:
  StreamClock After(const StreamClock& input, const Reach& reach);

  // That of the entries which all of `clocks` have given.
  StreamClock Slowest(std::span<const StreamClock> clocks);

 private:
  int64_t Base(std::vector<int64_t> derivation);

  std::map<std::vector<int64_t>, int64_t> bases_;
};

}  // namespace lodrt
