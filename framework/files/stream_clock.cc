#include "framework/files/stream_clock.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace lodrt {

StreamTiming StreamClock::Timing() const {
  constexpr double kRounding = 1e-6;
  constexpr double kLongest = 0x1p62;
  const double delay = std::ceil(std::max(start, offset) - kRounding);
  return {std::clamp(stride, 1 / kLongest, kLongest),
          static_cast<int64_t>(delay < kLongest ? delay : kLongest)};
}

StreamClock StreamClocks::After(const StreamClock& input, const Reach& reach) {
  const int64_t first_needs = std::max(reach.least - 1, reach.last / reach.upsampling);
  const double step = input.stride / static_cast<double>(reach.upsampling);
  StreamClock clock{
      .stride = step * static_cast<double>(reach.stride),
      .offset = input.offset + step * static_cast<double>(reach.last),
      .start =
          std::max(input.start, input.offset + input.stride * static_cast<double>(first_needs))};
  if (reach.stride == 1 && reach.upsampling == 1) {
    clock.base = input.base;
    clock.lag = input.lag + reach.last;
    clock.wait = std::max(input.wait, input.lag + first_needs + 1);
  } else {
    clock.base = Base({input.base, input.lag, input.wait, reach.stride, reach.upsampling,
                       reach.last, reach.least});
  }
  return clock;
}

StreamClock StreamClocks::Slowest(std::span<const StreamClock> clocks) {
  StreamClock slowest = clocks.front();
  slowest.stride = std::ranges::max(clocks, {}, &StreamClock::stride).stride;
  slowest.offset = -HUGE_VAL;
  std::set<std::array<int64_t, 3>> distinct;
  bool one_base = true;
  for (const StreamClock& clock : clocks) {
    // Strides differ only if the inputs come at several rates. The fastest of those then counts.
    const double scale = slowest.stride / clock.stride;
    slowest.offset = std::max(slowest.offset, clock.offset * scale);
    slowest.start = std::max(slowest.start, clock.start * scale);
    slowest.lag = std::max(slowest.lag, clock.lag);
    slowest.wait = std::max(slowest.wait, clock.wait);
    distinct.insert({clock.base, clock.lag, clock.wait});
    one_base = one_base && clock.base == slowest.base;
  }
  if (one_base) return slowest;
  std::vector<int64_t> derivation = {-1};
  for (const auto& clock : distinct)
    derivation.insert(derivation.end(), clock.begin(), clock.end());
  slowest.base = Base(std::move(derivation));
  slowest.lag = 0;
  slowest.wait = 1;
  return slowest;
}

int64_t StreamClocks::Base(std::vector<int64_t> derivation) {
  return bases_.try_emplace(std::move(derivation), std::ssize(bases_) + 1).first->second;
}

}  // namespace lodrt
